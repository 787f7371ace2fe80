"""The base of the built-in samplers, which are Optuna's, fed from the study's state.

Each draw is made by a new Optuna sampler, seeded from the study's seed and the number of trials,
so a restart neither replays nor changes it. What a sampler must remember between draws goes into
the new trial's `notes`, as plain data.
"""

import math
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from random import Random
from typing import Any, ClassVar

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from sweep.internals.optuna import CONSTRAINTS_KEY, reseed
from sweep.search.means import Repeats, mean_value, means_of, results_of
from sweep.search.mirror import Mirror
from sweep.search.options import build
from sweep.search.samplers.encoding import SpaceEncoding
from sweep.spec.drawing import allowed_near, draw_allowed
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.state import UNFINISHED

Notes = dict[str, Any]
Distributions = dict[str, BaseDistribution]
_INFORMED_DRAWS = 4
_DRAWS = 24


class Sampler:
    """The sampler `random`, and the base of the others. A configuration is one Optuna trial.

    `configurations` holds the repeats of each configuration that the study already has.
    """

    kind: ClassVar[Callable[..., optuna.samplers.BaseSampler]] = optuna.samplers.RandomSampler
    defaults: ClassVar[dict[str, Any]] = {}  # options that differ from Optuna's defaults
    has_text_choices = True  # as `Encoding` explains

    def __init__(self, spec: Spec, configurations: Iterable[Repeats]) -> None:
        self._spec, name = spec, spec.sampler_name
        self._encoding = SpaceEncoding(spec.space, self.has_text_choices)
        self._options: dict[str, Any] = self.defaults | spec.sampler[name]
        build(type(self).kind, self._options, ("sampler", name), seed=0)
        self._mirror = Mirror(spec)
        self._random: Any = optuna.samplers.RandomSampler()
        self._numbers: dict[int, int] = {}  # of records, by that of a configuration's first trial
        with warnings.catch_warnings(action="ignore"):
            self._restore(configurations)

    def draws(self, trials: int, pinned: Params) -> Iterator[tuple[Params, Notes]]:
        """Configurations with the `pinned` values, for a study that has `trials` trials so far.

        The caller takes the first that is new. All but the first few are random, since a sampler
        that repeats itself tends to go on doing so.
        """
        space = self._spec.space
        # A space's one continuous branch may be rarely drawn.
        for draw in range(_DRAWS if space.is_finite or pinned else 100 * _DRAWS):
            seed = zlib.crc32(repr((self._spec.seed, trials, draw)).encode())
            if draw < _INFORMED_DRAWS and self._spec.sampler_name != "random":
                params, notes = self._informed_draw(seed, pinned)
                if space.allows(params):
                    yield params, notes
                else:
                    yield from self._in_place_of(params, notes, seed, pinned)
                continue
            reseed(self._random, seed)
            # A random draw looks at neither the study nor the trial.
            sample = partial(self._random.sample_independent, None, None)
            params = self._encoding.configuration(pinned, sample)
            found = params if space.allows(params) else draw_allowed(space, Random(seed), pinned)
            if found is not None:
                yield found, {}

    def observe(self, repeats: Repeats) -> None:
        """Tells the sampler how the configuration whose trials are `repeats` stands now."""
        first = repeats[0]
        if first.number not in self._numbers:
            record = self._mirror.add()
            record.params = self._encoding.encode(first.configuration or {})
            record.distributions = {n: self._encoding[n].distribution for n in record.params}
            self._numbers[first.number] = record.number
            self._recall(record, first.notes)
        record = self._mirror.records[self._numbers[first.number]]
        values = [mean_value(repeats, objective.metric) for objective in self._spec.objectives]
        is_unfinished = any(trial.status in UNFINISHED for trial in repeats)
        has_folds = self._spec.folds and not first.source  # an imported score stands for them all
        if has_folds and len(results_of(self._spec, repeats)) < self._spec.trials_each:
            values = [None]  # a mean of some folds does not compare with a mean of all
        # What no scheduler of this study pruned was given up, however good its last report looked.
        is_given_up = values[0] is not None and (first.source or not self._spec.scheduler)
        if any(t.status == "diverged" or (t.status == "pruned" and is_given_up) for t in repeats):
            self._show_diverged(record)
        elif None in values or (is_unfinished and not self._spec.scheduler):
            record.state = OptunaState.RUNNING if is_unfinished else OptunaState.FAIL
            record.values, record.intermediate_values = None, {}  # from before a promotion
        else:
            # A promoted trial keeps its score so far, since samplers steer away from running ones.
            self._show_scored(record, [value or 0.0 for value in values], repeats)
        if self._spec.require:
            record.system_attrs[CONSTRAINTS_KEY] = self._margins(repeats)

    def _margins(self, repeats: Repeats) -> list[float]:
        """By how much a configuration breaks each condition of `require`, if above 0."""
        means = means_of(self._spec, results_of(self._spec, repeats))
        margins = [each.margin(means) for each in self._spec.requirements]
        if any(t.status in ("complete", "diverged") and not t.source for t in repeats):
            return margins
        # A metric may come only with the last epoch, so until then its absence says nothing.
        return [0.0 if margin == math.inf else margin for margin in margins]

    def _informed_draw(self, seed: int, pinned: Params) -> tuple[Params, Notes]:
        draft = self._mirror.add()
        with warnings.catch_warnings(action="ignore"):
            study = self._mirror.study(self._create(seed))
            jointly = cache(lambda: self._sample_jointly(study, draft))

            def sample(name: str, distribution: BaseDistribution) -> Any:
                if name in jointly():
                    return jointly()[name]
                return study.sampler.sample_independent(study, draft, name, distribution)

            configuration = self._encoding.configuration(pinned, sample)
        # The draft is withdrawn. If its configuration is used, that comes back through `observe`.
        return configuration, self._notes(self._mirror.records.pop())

    def _in_place_of(
        self, forbidden: Params, notes: Notes, seed: int, pinned: Params
    ) -> Iterator[tuple[Params, Notes]]:
        """Allowed configurations near a draw, since another draw would aim at the same place."""
        nearby = allowed_near(self._spec.space, forbidden, Random(seed), pinned)
        return ((params, notes) for params in islice(nearby, _DRAWS))

    def _show_diverged(self, record: FrozenTrial) -> None:
        # Optuna ignores a failed trial, but learns to avoid a bad one.
        record.state = OptunaState.COMPLETE
        record.values = [-objective.sign * math.inf for objective in self._spec.objectives]

    def _show_scored(self, record: FrozenTrial, values: list[float], repeats: Repeats) -> None:
        record.state, record.values = OptunaState.COMPLETE, values

    def _restore(self, configurations: Iterable[Repeats]) -> None:
        for repeats in configurations:
            self.observe(repeats)

    def _create(self, seed: int) -> optuna.samplers.BaseSampler:
        return type(self).kind(seed=seed, **self._options)

    def _sample_jointly(self, study: optuna.Study, draft: FrozenTrial) -> Params:
        return study.sampler.sample_relative(study, draft, self._joint_space(study, draft))

    def _joint_space(self, study: optuna.Study, draft: FrozenTrial) -> Distributions:
        # Optuna would go through every trial at each draw, though one of each kind says as much.
        kinds = {(record.state, *record.params): record for record in self._mirror.records}
        with self._mirror.showing(list(kinds.values())):
            return study.sampler.infer_relative_search_space(self._mirror.study(), draft)

    def _notes(self, draft: FrozenTrial) -> Notes:
        """What the journal must keep of the draw that Optuna made for `draft`."""
        return {}

    def _recall(self, record: FrozenTrial, notes: Notes) -> None:
        """Puts what `_notes` kept back into the mirror, whose last record is `record`."""

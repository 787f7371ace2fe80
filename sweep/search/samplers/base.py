"""Optuna's samplers, fed from the study's state.

Each draw is seeded from the study's seed and the draw's place, so a restart neither replays nor
changes it. Choices reach Optuna as sorted canonical text, so their order and types do not matter.
What a sampler must remember between draws goes into the new trial's `notes`, as plain data.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, ClassVar

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from sweep.search.mirror import Mirror
from sweep.search.options import build
from sweep.search.ranking import mean_value
from sweep.spec.domains import Choice, Domain, canonical
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Params
from sweep.store.state import UNFINISHED, TrialState

Notes = dict[str, Any]
Distributions = dict[str, BaseDistribution]


def distribution(domain: Domain) -> BaseDistribution:
    if isinstance(domain, Choice):
        return CategoricalDistribution(sorted(domain.by_text))
    high = domain.high if domain.step is None else domain.at(int(domain.size) - 1)
    if domain.integer:
        return IntDistribution(int(domain.low), int(high), domain.log, int(domain.step or 1))
    return FloatDistribution(domain.low, high, domain.log, domain.step)


def encode(domain: Domain, value: Any) -> Any:
    return canonical(value) if isinstance(domain, Choice) else value


def decode(domain: Domain, value: Any) -> Any:
    return domain.by_text[value] if isinstance(domain, Choice) else domain.nearest(value)


class RandomDraws:
    """Optuna's random draws. Seeding one sampler again costs a tenth of making another."""

    def __init__(self) -> None:
        self._sampler: Any = optuna.samplers.RandomSampler()

    def seeded(self, seed: int) -> Callable[[str, BaseDistribution], Any]:
        self._sampler._rng.rng.seed(seed)
        # A random draw looks at neither the study nor the trial.
        return partial(self._sampler.sample_independent, None, None)


def random_value(domain: Domain, seed: int) -> Any:
    return decode(domain, RandomDraws().seeded(seed)("", distribution(domain)))


class Sampler:
    """A sampler that keeps nothing between draws. Each set of parameters is one Optuna trial."""

    kind: ClassVar[Callable[..., optuna.samplers.BaseSampler]] = optuna.samplers.RandomSampler
    defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, spec: Spec, configurations: Iterable[list[TrialState]] = ()) -> None:
        self._spec, name = spec, spec.sampler_name
        self._parameters = spec.space.parameters
        self._distributions = {
            n: distribution(self._parameters[n].domain) for n in spec.space.swept
        }
        self._options: dict[str, Any] = self.defaults | spec.sampler[name]
        build(type(self).kind, self._options, ("sampler", name), seed=0)
        self._mirror, self._random = Mirror(spec), RandomDraws()
        self._records: dict[int, FrozenTrial] = {}
        self._restore(configurations)

    def draw(
        self, place: tuple[int, ...], pinned: Mapping[str, Any], blind: bool
    ) -> tuple[Params, Notes]:
        """A point with the `pinned` values. A `blind` draw is random, whatever the sampler."""
        seed = zlib.crc32(repr((self._spec.seed, *place)).encode())
        if blind:
            return self._point(pinned, self._random.seeded(seed)), {}
        draft = self._mirror.add()
        with self._mirror.consulting(draft):
            study = self._mirror.study(self._create(seed))
            jointly = cache(lambda: self._sample_jointly(study, draft))

            def choose(name: str, distribution: BaseDistribution) -> Any:
                if name in jointly():
                    return jointly()[name]
                return study.sampler.sample_independent(study, draft, name, distribution)

            point = self._point(pinned, choose)
        # The point comes back through `observe` if it is used.
        self._mirror.records.pop()
        return point, self._notes(draft)

    def observe(self, repeats: list[TrialState]) -> None:
        """Tells the sampler how a set stands now."""
        first = repeats[0]
        if first.number not in self._records:
            record = self._records[first.number] = self._mirror.add()
            for name, value in (first.configuration or {}).items():
                if name in self._distributions:
                    record.params[name] = encode(self._parameters[name].domain, value)
                    record.distributions[name] = self._distributions[name]
            self._recall(record, first.notes)
        record, objectives = self._records[first.number], self._spec.objectives
        values = [mean_value(repeats, objective.metric) for objective in objectives]
        is_unfinished = any(trial.status in UNFINISHED for trial in repeats)
        if any(trial.status == "diverged" for trial in repeats):
            self._show_diverged(record)
        elif None in values or (is_unfinished and not self._spec.scheduler):
            record.state = OptunaState.RUNNING if is_unfinished else OptunaState.FAIL
        else:
            # A promoted trial keeps its score so far, since samplers steer away from running ones.
            self._show_scored(record, [value or 0.0 for value in values], repeats)

    def _show_diverged(self, record: FrozenTrial) -> None:
        # Optuna ignores a failed trial, but learns to avoid a bad one.
        record.state = OptunaState.COMPLETE
        record.values = [-objective.sign * math.inf for objective in self._spec.objectives]

    def _show_scored(
        self, record: FrozenTrial, values: list[float], repeats: list[TrialState]
    ) -> None:
        record.state, record.values = OptunaState.COMPLETE, values

    def _restore(self, configurations: Iterable[list[TrialState]]) -> None:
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
        return {}

    def _recall(self, record: FrozenTrial, notes: Notes) -> None:
        """Undoes `_notes`, while the mirror ends at `record`."""

    def _point(self, pinned: Mapping[str, Any], sample: Callable[..., Any]) -> Params:
        def choose(parameter: Parameter) -> Any:
            name, domain = parameter.name, parameter.domain
            if name in pinned:
                return pinned[name]
            if not parameter.swept:
                return next(domain.values())
            return decode(domain, sample(name, self._distributions[name]))

        return self._spec.space.configuration(choose)

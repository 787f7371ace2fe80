"""What each of Optuna's samplers needs beyond `Sampler`."""

import warnings
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any, ClassVar

import optuna
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from sweep.errors import InputError
from sweep.extras import how_to_install
from sweep.internals.optuna import GENERATION_KEY, OPTIMIZER_KEY_PART
from sweep.search.means import Repeats, average, merit_at
from sweep.search.samplers.auto.sampler import ProcessSampler
from sweep.search.samplers.base import Distributions, Notes, Sampler
from sweep.search.schedulers.asha import rung_epochs
from sweep.spec.domains import Range, canonical
from sweep.spec.schema import Spec
from sweep.spec.space import Conditions, Params
from sweep.store.state import TrialState

_SKIPPED_POINTS = 25  # for each of a proposal's informed draws


class Tpe(Sampler):
    """TPE ranks pruned trials below complete ones, by how far they got and then by score."""

    kind = optuna.samplers.TPESampler

    def _show_diverged(self, record: FrozenTrial) -> None:
        record.state, record.values, record.intermediate_values = OptunaState.PRUNED, None, {}

    def _show_scored(self, record: FrozenTrial, values: list[float], repeats: Repeats) -> None:
        super()._show_scored(record, values, repeats)
        is_partial = any(trial.status not in ("complete", "failed") for trial in repeats)
        if is_partial and len(values) == 1:
            record.state = OptunaState.PRUNED
            record.intermediate_values = {max(trial.epoch for trial in repeats): values[0]}


class Auto(Sampler):
    """The Gaussian process of `auto`, which also learns from the scores at early epochs."""

    kind = ProcessSampler
    has_text_choices = False  # listed numbers have an order

    @cached_property
    def _process(self) -> ProcessSampler:
        """One for the whole run, since it keeps what it has worked out from the trials."""
        encoding = self._encoding
        conditions = {
            parameter.label: {
                parent: list(map(encoding[parent].encode, values))
                for parent, values in self._swept_conditions(parameter.when).items()
            }
            for parameter in self._spec.space.parents_first
            if parameter.swept
        }
        # An `expr` forbids the values at which it is undefined.
        is_constrained = bool(self._spec.space.constraints or self._spec.space.derived)
        return ProcessSampler(
            conditions=conditions, allows=self._allows if is_constrained else None
        )

    def observe(self, repeats: Repeats) -> None:
        super().observe(repeats)
        self._process.read_again(self._mirror.records[self._numbers[repeats[0].number]])

    def _allows(self, drawn: Params) -> bool:
        params = self._encoding.configuration({}, lambda label, _: drawn[label])
        return self._spec.space.allows(params)

    def _swept_conditions(self, when: Conditions) -> Conditions:
        """A parameter's `when`, with each fixed parent replaced by its own conditions."""
        conditions: Conditions = {}
        for name, values in when.items():
            parent = self._spec.space.parameters[name]
            conditions |= {name: values} if parent.swept else self._swept_conditions(parent.when)
        return conditions

    def _create(self, seed: int) -> optuna.samplers.BaseSampler:
        self._process.seed(seed)
        return self._process

    def _joint_space(self, study: optuna.Study, draft: FrozenTrial) -> Distributions:
        return {name: encoding.distribution for name, encoding in self._encoding.items()}

    def _show_diverged(self, record: FrozenTrial) -> None:
        record.state, record.values, record.intermediate_values = OptunaState.PRUNED, None, {}

    def _show_scored(self, record: FrozenTrial, values: list[float], repeats: Repeats) -> None:
        super()._show_scored(record, values, repeats)
        spec, sign = self._spec, self._spec.objective.sign
        if spec.scheduler and spec.epochs:
            scored = [trial for trial in repeats if trial.value(spec.objective.metric) is not None]
            last = min(spec.epochs if t.status == "complete" else t.epoch for t in scored)
            first = min(last, max(self._first_comparable(trial) for trial in scored))
            merits = {e: average([merit_at(spec, t, e) for t in scored]) for e in (first, last)}
            record.intermediate_values = {epoch: sign * merit for epoch, merit in merits.items()}
            if all(trial.status == "complete" for trial in scored):
                record.intermediate_values[last] = values[0]  # which the function may have returned
            record.values = [record.intermediate_values[last]]

    def _first_comparable(self, trial: TrialState) -> int:
        """The epoch of a trial's first score, from the first rung on. Some trainers score late."""
        spec, history = self._spec, trial.history
        row = next((row for row, _ in history.finite(spec.objective.metric)), None)
        if row is None or trial.source:  # an imported trial has only its final score
            return spec.epochs or 1
        return max(history.epochs[row], min(rung_epochs(spec), default=1))


class Gp(Sampler):
    """The Gaussian process sampler, which computes with PyTorch."""

    kind = optuna.samplers.GPSampler

    def _restore(self, configurations: Iterable[Repeats]) -> None:
        if not find_spec("torch"):
            raise InputError(f"gp needs PyTorch. {how_to_install('gp')}", ("sampler",))
        super()._restore(configurations)

    def _sample_jointly(self, study: optuna.Study, draft: FrozenTrial) -> Params:
        import torch

        # The workers hold the cores, and threads that wait for one make a draw far slower.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return super()._sample_jointly(study, draft)
        finally:
            torch.set_num_threads(threads)


class Qmc(Sampler):
    """QMC follows one sequence over every swept parameter. The notes hold the place in it."""

    kind = optuna.samplers.QMCSampler
    # Unscrambled, it would ignore the seed and begin in a corner.
    defaults: ClassVar[dict[str, Any]] = {"scramble": True}

    def _create(self, seed: int) -> optuna.samplers.BaseSampler:
        return super()._create(self._spec.seed)

    def _joint_space(self, study: optuna.Study, draft: FrozenTrial) -> Distributions:
        return {name: self._encoding[name].distribution for name in sorted(self._encoding)}

    def _in_place_of(
        self, forbidden: Params, notes: Notes, seed: int, pinned: Params
    ) -> Iterator[tuple[Params, Notes]]:
        """The next allowed point of the sequence, so that what is allowed is covered evenly."""
        later = (self._informed_draw(seed, pinned) for _ in range(_SKIPPED_POINTS))
        return islice((draw for draw in later if self._spec.space.allows(draw[0])), 1)

    def _notes(self, draft: FrozenTrial) -> Notes:
        return {"qmc": self._mirror.get_study_system_attrs(self._mirror.study_id)}

    def _recall(self, record: FrozenTrial, notes: Notes) -> None:
        for key, place in notes.get("qmc", {}).items():
            self._mirror.set_study_system_attr(self._mirror.study_id, key, place)


class Nsga2(Sampler):
    """NSGA-II, whose notes hold each trial's generation. Other samplers' trials join the first."""

    kind = optuna.samplers.NSGAIISampler

    def _notes(self, draft: FrozenTrial) -> Notes:
        return {"generation": draft.system_attrs.get(GENERATION_KEY, 0)}

    def _recall(self, record: FrozenTrial, notes: Notes) -> None:
        record.system_attrs[GENERATION_KEY] = notes.get("generation", 0)

    def _restore(self, configurations: Iterable[Repeats]) -> None:
        super()._restore(configurations)
        # Oldest first, or Optuna would recurse through every generation at the next draw.
        sampler: Any = self._create(0)
        study, records = self._mirror.study(sampler), self._mirror.records
        latest = max((record.system_attrs[GENERATION_KEY] for record in records), default=0)
        for generation in range(latest + 1):
            sampler.get_parent_population(study, generation)


class CmaEs(Sampler):
    """CMA-ES, whose optimizer Optuna pickles into the trial that opens a generation.

    A journal holds no pickle. The notes only mark that trial, and the optimizer is updated again
    from the scores. After an edit the search begins anew, around the best of the earlier trials.
    """

    kind = optuna.samplers.CmaEsSampler
    _LEAST_TO_START_FROM = 10  # it takes their best tenth
    _NO_WARM_START = frozenset({"sigma0", "use_separable_cma"})

    @cached_property
    def _fingerprint(self) -> int:
        """A number that changes with whatever would make the optimizer's state meaningless."""
        spec = self._spec
        facts = [self._options, spec.maximize, spec.minimize, spec.score, repr(self._numeric)]
        return zlib.crc32(canonical(facts).encode(errors="surrogatepass"))

    @cached_property
    def _numeric(self) -> Distributions:
        """The parameters that CMA-ES can search: the ranges that are always active."""
        return {
            case.name: self._encoding[case.name].distribution
            for case in sorted(self._spec.space.parents_first, key=lambda case: case.name)
            if isinstance(case.domain, Range) and case.swept and not case.when
        }

    def _restore(self, configurations: Iterable[Repeats]) -> None:
        spec = self._spec
        # A function that has nothing declared to search may yet suggest its ranges.
        if not self._numeric and (not spec.function or spec.params.keys() & spec.space.swept):
            raise InputError(
                "cmaes searches float and int ranges that have no `when`, and there is none. "
                "Use tpe, or declare one.",
                ("sampler",),
            )
        self._earlier: list[FrozenTrial] = []
        self._has_begun = False
        super()._restore(configurations)

    def _create(self, seed: int) -> optuna.samplers.BaseSampler:
        sources = [
            optuna.trial.create_trial(
                params={name: record.params[name] for name in self._numeric},
                distributions=self._numeric,
                value=record.value,
            )
            for record in self._earlier
            if record.state == OptunaState.COMPLETE
        ]
        is_enough = self._numeric and len(sources) >= self._LEAST_TO_START_FROM
        if not is_enough or self._NO_WARM_START & self._options.keys():
            return super()._create(seed)
        return optuna.samplers.CmaEsSampler(seed=seed, source_trials=sources, **self._options)

    def _joint_space(self, study: optuna.Study, draft: FrozenTrial) -> Distributions:
        return self._numeric

    def _notes(self, draft: FrozenTrial) -> Notes:
        plain = {k: v for k, v in draft.system_attrs.items() if OPTIMIZER_KEY_PART not in k}
        return {"cmaes": self._fingerprint, "attrs": plain, "opens": plain != draft.system_attrs}

    def _recall(self, record: FrozenTrial, notes: Notes) -> None:
        if notes.get("cmaes") == self._fingerprint:
            self._has_begun = True
            if notes["opens"]:
                with warnings.catch_warnings(action="ignore"):
                    self._sample_jointly(self._mirror.study(self._create(0)), record)
            self._mirror.records[-1].system_attrs.update(notes["attrs"])
        elif not self._has_begun:
            self._earlier.append(record)


def sampler_of(spec: Spec) -> type[Sampler]:
    """The class of the built-in sampler that `spec` names, or that `auto` hands it over to."""
    if spec.sampler_name == "auto" and spec.require and len(spec.objectives) > 1:
        return Tpe  # `penalized` can lower only one score
    return SAMPLERS[spec.sampler_name]


SAMPLERS: dict[str, type[Sampler]] = {
    "auto": Auto,
    "random": Sampler,
    "tpe": Tpe,
    "gp": Gp,
    "qmc": Qmc,
    "nsga2": Nsga2,
    "cmaes": CmaEs,
}

"""Optuna's pruners, asked after every epoch. Their steps are epochs, counted from 1."""

import math
import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sweep.errors import InputError, Key, suggest
from sweep.search.means import average, is_feasible
from sweep.search.options import build
from sweep.search.schedulers.base import Scheduler
from sweep.spec.domains import canonical
from sweep.spec.options import Section, parse_options
from sweep.spec.schema import Named
from sweep.store.state import TrialState

if TYPE_CHECKING:
    from optuna.pruners import BasePruner
    from optuna.trial import FrozenTrial

    from sweep.search.mirror import Mirror

PRUNERS = {
    "median": "MedianPruner",
    "percentile": "PercentilePruner",
    "hyperband": "HyperbandPruner",
    "successive_halving": "SuccessiveHalvingPruner",
    "patient": "PatientPruner",
    "threshold": "ThresholdPruner",
}
_KEEP_RUNGS = ("hyperband", "successive_halving")  # in their trials' attributes


class _Wrapping(Section):
    wrapped_pruner: Named | None


def create_pruner(named: dict[str, Any], epochs: int, key: Key) -> "BasePruner":
    """The pruner that the file has at `key` as `{name: options}`. `epochs` is the budget."""
    import optuna

    name = next(iter(named))
    if name not in PRUNERS:
        raise InputError(f"unknown pruner. {suggest(name, PRUNERS)}", key)
    options, key, ours = dict(named[name]), (*key, name), {}
    # Optuna would wait for a complete trial to learn the budget, which is known here.
    if name == "hyperband" and options.get("max_resource", "auto") == "auto":
        options["max_resource"] = epochs
    if name == "successive_halving" and options.get("min_resource", "auto") == "auto":
        options["min_resource"] = max(epochs // 100, 1)
    if name == "patient":
        given = {"wrapped_pruner": options.pop("wrapped_pruner", None)}
        inner = parse_options(_Wrapping, given, key).wrapped_pruner
        ours["wrapped_pruner"] = inner and create_pruner(inner, epochs, (*key, "wrapped_pruner"))
    pruner = build(getattr(optuna.pruners, PRUNERS[name]), options, key, **ours)
    if name == "hyperband" and options.get("min_resource", 1) > options["max_resource"]:
        limit = options["max_resource"]
        raise InputError(f"expected at most the last epoch, {limit}.", (*key, "min_resource"))
    return pruner


class Pruning(Scheduler):
    """Stops the trials that a pruner rejects. Optuna is imported only to check or ask it."""

    decides_every_epoch = shortens_trials = True

    def check(self) -> None:
        self._pruner  # noqa: B018 (creating it is the check)

    def on_trial_report(self, trial: TrialState) -> bool:
        record = self._show(self._mirror, trial)
        if (verdict := self.verdict_of_repeats(trial)) is not None:
            return verdict
        is_new = trial.epoch in record.intermediate_values
        return not (is_new and self._prunes(self._mirror, trial))

    def on_trial_end(self, trial: TrialState) -> None:
        self._show(self._mirror, trial)

    @cached_property
    def _pruner(self) -> "BasePruner":
        return create_pruner(self.spec.scheduler or {}, self.spec.epochs or 1, ("scheduler",))

    @cached_property
    def _mirror(self) -> "Mirror":
        from sweep.search.mirror import Mirror

        mirror = Mirror(self.spec)
        keeps_rungs = any(name in canonical(self.spec.scheduler) for name in _KEEP_RUNGS)
        for trial in (trial for trial in self.state.trials if trial.current):
            record = self._show(mirror, trial)
            if keeps_rungs and record.number == trial.number:
                self._replay(mirror, record, trial)
        return mirror

    def _replay(self, mirror: "Mirror", record: "FrozenTrial", trial: TrialState) -> None:
        """Lets the pruner note the trial's rungs again, with no rivals: the answers are unused."""
        from optuna.trial import TrialState as OptunaState

        # A running trial's last report may be the one that the pruner is about to be asked about.
        reports = list(record.intermediate_values.items())
        record.state, record.intermediate_values = OptunaState.RUNNING, {}
        with mirror.showing([]):
            for epoch, value in reports[: -1 if trial.status == "running" else None]:
                mirror.records[trial.number].intermediate_values[epoch] = value
                self._prunes(mirror, trial)
        self._show(mirror, trial)

    def _prunes(self, mirror: "Mirror", trial: TrialState) -> bool:
        with warnings.catch_warnings(action="ignore"):
            record = mirror.records[self._judged_together(trial)[0].number]
            return bool(self._pruner.prune(mirror.study(), record))

    def _show(self, mirror: "Mirror", trial: TrialState) -> "FrozenTrial":
        """Brings the trial's record in the mirror up to date, and returns it."""
        from optuna.trial import TrialState as OptunaState

        trials = self._judged_together(trial)
        while len(mirror.records) <= trials[0].number:
            mirror.add()
        record, curves = mirror.records[trials[0].number], list(map(self._curve, trials))
        record.intermediate_values = curves[0]
        if len(curves) > 1:
            shared = (epoch for epoch in curves[0] if all(epoch in curve for curve in curves))
            record.intermediate_values = {
                e: average([curve[e] for curve in curves]) for e in shared
            }
        # Pruners tell only complete trials from the rest.
        is_rival = all(each.status == "complete" for each in trials) and (
            not self.spec.require or is_feasible(self.spec, trials)
        )
        record.state = OptunaState.COMPLETE if is_rival else OptunaState.RUNNING
        return record

    def _judged_together(self, trial: TrialState) -> list[TrialState]:
        """The trials that share a record, which has the first one's number."""
        return self.repeats_of(trial) if self.spec.folds else [trial]

    def _curve(self, trial: TrialState) -> dict[int, float]:
        """The objective by epoch, but not where `require` is broken: that would prune winners."""
        history, spec = trial.history, self.spec
        return {
            history.epochs[row]: value
            for row, value in history.finite(spec.objective.metric)
            if not (spec.require and 0 < spec.shortfall(history.row(row)) < math.inf)
        }

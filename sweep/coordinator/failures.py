"""Noticing that a run is only burning its budget."""

import re

from sweep.errors import SweepError
from sweep.spec.credentials import redact
from sweep.store.files import log_tail
from sweep.store.paths import StudyPaths
from sweep.store.state import State, TrialState

SAME_FAILURES = 5


class FailureWatch:
    """Ends a run whose trials all fail alike. `secrets` are masked in the log that it shows."""

    def __init__(self, state: State, paths: StudyPaths, secrets: list[str]) -> None:
        self._state, self._paths, self._secrets = state, paths, secrets
        self._failed: list[TrialState] = []
        self._is_hopeless = not any(t.has_result and not t.source for t in state.trials)

    def after(self, trial: TrialState) -> SweepError | None:
        """The reason to end the run, if this trial's outcome gives one."""
        state = self._state
        is_misnamed = trial.latest.unscored and trial.history.metrics
        if is_misnamed and (error := state.spec.unreported_objective(state.metric_names())):
            return error
        # A metric may come only with the last epoch, so only a complete trial can show its lack.
        is_lacking = trial.status == "complete" and state.is_feasible(trial) is False
        if is_lacking and (error := state.spec.unreported_requirement(state.metric_names())):
            return error
        if trial.status == "failed" and self._is_hopeless:
            self._failed.append(trial)
            self._is_hopeless = _kind(trial) == _kind(self._failed[0])
            if self._is_hopeless and len(self._failed) >= SAME_FAILURES and not self._has_hope():
                return self._explain(trial)
        elif trial.status != "interrupted":
            self._is_hopeless = False
        return None

    def _has_hope(self) -> bool:
        furthest = max(trial.epoch for trial in self._failed)
        return any(t.status == "running" and t.epoch > furthest for t in self._state.trials)

    def _explain(self, trial: TrialState) -> SweepError:
        log = self._paths.trial(trial.name).log
        tail = redact(log_tail(log), self._secrets)
        return SweepError(
            f"The first {len(self._failed)} trials all failed the same way, so the run stopped: "
            f"{trial.error}\nThe end of {log}:\n\n{tail}\n\n"
            "Fix the cause, then run again with --retry-failed. Without that flag, the run goes "
            "on to the other trials."
        )


def _kind(trial: TrialState) -> str:
    """The error without its numbers, which often come from the parameters."""
    return re.sub(r"[-+]?\d[\d.e+-]*", "", trial.error or "")

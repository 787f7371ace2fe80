"""A command under `nodes`. The chief's program is read and judged, and the others run beside it."""

from collections.abc import Mapping
from contextlib import closing

from sweep.trainers.command.epochs import Place
from sweep.trainers.command.logs import Logs
from sweep.trainers.command.output import Output
from sweep.trainers.command.process import Process
from sweep.trainers.command.trainer import (
    QUIET_SECONDS,
    CommandTrainer,
    check_disk,
    exit_error,
    last_printed,
)
from sweep.worker.rank import Rank
from sweep.worker.trial import Trial

_STARTING = "started its program"


class RankTrainer(CommandTrainer):
    """Runs the command as one rank."""

    def train(self, trials: list[Trial]) -> None:
        (trial,) = trials
        assert isinstance(trial, Rank)
        self._trial, self._has_started = trial, False
        if trial.rank:
            return self._accompany(trial)
        super().train(trials)
        if not self._has_started:
            trial.team.stop_others(has_failed=False)

    def _run(self, trial: Trial, before: Place, logs: Logs | None, resuming: bool) -> None:
        self._trial.launch()
        super()._run(trial, before, logs, resuming)

    def _announce(self, trial: Trial, facts: Mapping[str, object], resuming: bool) -> None:
        self._trial.team.gather(_STARTING, (facts, resuming))
        self._has_started = True
        super()._announce(trial, facts, resuming)

    def _stop(self, process: Process) -> None:
        self._trial.team.stop_others(has_failed=False)
        super()._stop(process)

    def _check_exit(self, status: int, output: Output, trial: Trial) -> None:
        if status:  # perhaps only because another rank died, which says nothing of its checkpoint
            self._trial.team.stop_others(has_failed=True)
        super()._check_exit(status, output, trial)

    def _accompany(self, trial: Rank) -> None:
        """Runs the program with the chief's arguments, until it ends or the chief stops it."""
        trial.check_files()
        facts, resuming = trial.team.gather(_STARTING, None)[0]
        facts = {**facts, "rank": trial.rank}
        super()._announce(trial, facts, resuming)
        with closing(Process(self._guard, self._copier, not self._template.is_python)) as process:
            self._start(process, self._template.fill(trial.params, facts, resuming))
            while (status := process.status) is None:
                process.read(QUIET_SECONDS)
                trial.team.confirm_files()
                if trial.team.halted:
                    return super()._stop(process)
        trial.team.confirm_files()
        if status:
            check_disk(trial)
            raise exit_error(status, last_printed(trial).partition("\n")[2])

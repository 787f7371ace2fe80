"""`run --debug`: one throwaway trial in this process, where pdb and tracebacks work as usual."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep.coordinator.run import create_setup, rehearse
from sweep.errors import InputError
from sweep.pools.choice import plan_alone
from sweep.protocol import Amended, AssignedTrial, Assignment, Progress, Verdict
from sweep.spec.file import SweepFile, located
from sweep.spec.names import short
from sweep.store.checkpoints import Attempt
from sweep.store.resume import ResumePoint
from sweep.trainers import trainer_module
from sweep.worker.addresses import introduce, reserve_address
from sweep.worker.channel import Channel, Clock
from sweep.worker.observer import Observer
from sweep.worker.setup import Setup
from sweep.worker.trial import Stopped, Trial


class _Echo:
    """Stands where the coordinator would, and only prints."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self.reported: dict[str, float] = {}

    def send(self, message: Any) -> None:
        if isinstance(message, Progress):
            self.reported |= message.report.metrics
            metrics = "  ".join(f"{k}={short(v)}" for k, v in message.report.metrics.items())
            self._say(f"epoch {message.report.epoch}  {metrics}")
        elif isinstance(message, Amended):
            self.reported |= message.metrics

    def recv(self) -> Any:
        return Verdict(go_on=True, until=None)

    def poll(self) -> bool:
        return False


def _as_only_rank(setup: Setup, say: Callable[[str], None]) -> Setup:
    if setup.spec.parameter_servers:
        cause = "--debug runs one process, which cannot also be these. Read the ranks' logs."
        raise InputError(cause, ("parameter_servers",))
    say(f"This process is the only rank, in place of {setup.spec.nodes}.")
    introduce(0, [reserve_address(setup.host)], 0)
    return replace(setup, spec=setup.spec.model_copy(update={"nodes": 1}))


def debug_trial(file: SweepFile, say: Callable[[str], None]) -> None:
    """Trains the first trial in this process and a temporary folder. `say` prints a line."""
    spec = file.spec
    with located(file.document), tempfile.TemporaryDirectory(prefix="sweep-debug-") as folder:
        file = replace(file, study=Path(folder))
        description = trainer_module(spec).describe(file)
        first = rehearse(file, description, trials=1).trials[0]
        resources = plan_alone(spec)
        setup = replace(create_setup(file, description), gpus=resources.gpus_each)
        os.environ.update(resources.worker_variables(0))
        if spec.nodes > 1:
            setup = _as_only_rank(setup, say)
        trainer = trainer_module(spec).create(setup)
        for note in trainer.notes:
            say(f"Note: {note}")
        if trainer.gpu_warning:
            say(trainer.gpu_warning)
        say(f"Debugging {first.name}. Nothing is kept.")
        assigned = AssignedTrial(
            0, first.name, first.params, first.seed, 1, 0, 0, [], None, fold=first.fold
        )
        echo = _Echo(say)
        trial = Trial(
            setup,
            Assignment([assigned], spec.epochs, asks_every_epoch=False),
            assigned,
            ResumePoint(None, [], []),
            Attempt(setup.paths.trial(first.name), 1),
            Channel(echo, Observer(setup)),
            Clock(1),
        )
        with suppress(Stopped):
            trainer.train([trial])
        if error := spec.unreported_objective(echo.reported):
            raise error
        say(f"The trial ended as {trial.ended().status}.")

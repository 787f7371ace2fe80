"""One trial, trained by the real worker code in this process, attempt after attempt."""

import os
import sys
import textwrap
from contextlib import contextmanager

from ruamel.yaml import YAML

from sweep import protocol as messages
from sweep.spec.schema import Spec
from sweep.store.paths import StudyPaths
from sweep.trainers.command.trainer import CommandTrainer
from sweep.trainers.function import FunctionTrainer
from sweep.worker.assignment import train_assignment
from sweep.worker.setup import Setup


@contextmanager
def _output_to(log):
    original = os.dup(1)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)


class LoneTrial:
    """Stands where the coordinator would. `history` maps each epoch to its metrics."""

    def __init__(self, folder, trainer, **keys):
        self.folder, self._trainer, self._keys = folder, trainer, keys
        self.history, self._attempts, self._verdicts, self._finished = {}, 0, [], 0
        self.dir = StudyPaths(folder / "study").trial("only").root

    def train(self, until=None, halt=lambda: False, **keys):
        """One attempt, to `until` or the budget. It is told to halt once `halt()` is true."""
        self._keys |= keys
        is_function = callable(self._trainer)
        kind = {"function": "train"} if is_function else {"command": self._trainer}
        spec = Spec(**{"minimize": "loss", "trials": 1, **kind, **self._keys})
        setup = Setup(spec, self.folder, StudyPaths(self.folder / "study"))
        trainer = FunctionTrainer(self._trainer) if is_function else CommandTrainer(setup)
        known = (max(self.history, default=0), self._attempts)
        self._attempts, self.poll, self.refusal = self._attempts + 1, halt, None
        member = messages.AssignedTrial(
            0,
            "only",
            dict(spec.params),
            0,
            self._attempts,
            *known,
            [],
            None,
            finished=self._finished,
        )
        assignment = messages.Assignment([member], until or spec.epochs, False)
        train_assignment(setup, trainer, assignment, self, _output_to)
        return self

    def send(self, message):
        match message:
            case messages.Started():
                self.history = {k: v for k, v in self.history.items() if k <= message.epoch}
            case messages.Progress():
                self.history[message.report.epoch] = dict(message.report.metrics)
                self._verdicts = [messages.Verdict(True, None)] * message.wants_receipt
            case messages.Restarted():
                self.history = {k: v for k, v in self.history.items() if k <= message.epoch}
            case messages.Amended():
                self.history[max(self.history)] |= message.metrics
            case messages.Refused():
                self.refusal = message.message
            case messages.Ended():
                self.status, self.error, self.early = message.status, message.error, message.early
                if self.status in ("complete", "paused"):
                    self._finished = self._attempts

    def recv(self):
        return self._verdicts.pop() if self._verdicts else messages.Halt()

    def column(self, metric="loss"):
        return {epoch: row[metric] for epoch, row in self.history.items() if metric in row}

    @property
    def log(self):
        return (self.dir / "train.log").read_text()


def script_trial(folder, source, arguments="", **keys):
    (folder / "s.py").write_text(textwrap.dedent(source))
    return LoneTrial(folder, [sys.executable, "-S", "s.py", *arguments.split()], **keys)


def printing(folder, text, arguments="", **keys):
    """A trial whose script prints `text`, and falls quiet at each `~`."""
    source = f"""
    import time
    for part in {text!r}.split("~"):
        print(part, end="", flush=True)
        time.sleep(0.06)
    """
    return script_trial(folder, source, arguments, **keys)


def offers(message):
    """Each `metrics` line in a refusal, as the sweep file would read it."""
    lines = [line for line in message.splitlines() if line.startswith("metrics: ")]
    return [YAML(typ="safe").load(line)["metrics"] for line in lines]

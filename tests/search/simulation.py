"""The real planner and journal, with workers that only pretend to train, on a simulated clock."""

import heapq
import itertools
import json
import math
import random
from pathlib import Path

from sweep.coordinator.edits import begin_run
from sweep.search.planner import Planner
from sweep.spec.file import SweepFile
from sweep.spec.schema import Spec
from sweep.store.history import has_diverged
from sweep.store.state import State
from sweep.usercode.description import Description
from sweep.usercode.project import Project

X = {"x": {"float": [0.0, 1.0]}}


def bowl(params, seed, epoch):
    """Best at x = 0.3, and in the same order at every epoch."""
    return {"loss": (params["x"] - 0.3) ** 2 + 1 / epoch}


def noisy(params, seed, epoch):
    noise = random.Random(f"{params} {seed} {epoch}").gauss(0, 0.05)
    return {"loss": bowl(params, seed, epoch)["loss"] + noise}


class Killed(Exception):
    pass


class Simulation:
    """`curve(params, seed, epoch)` gives an epoch's metrics, or raises. It takes about a second."""

    def __init__(self, curve=bowl, saves=True, may_differ_in_stack=None, mutable=None, **keys):
        self.curve, self.saves = curve, saves
        self.description = Description(
            Project(Path()), may_differ_in_stack=may_differ_in_stack, mutable=mutable
        )
        self.keys = {"function": "f.py:train", "minimize": "loss", "params": X, **keys}
        self.events, self.trained, self.assignments, self.notices = [], [], [], []
        self.load = None  # from a sampler's reference to the function that makes it
        self.idle_seconds = self.now = 0.0
        self.on_assignment = self.assignments.append

    @property
    def trials(self):
        return self.state.trials

    def having(self, status):
        return [trial for trial in self.trials if trial.status == status]

    def run(self, workers=1, kill_after=math.inf, retry_failed=False, **edits):
        """Reads the journal back first, as a new process would. `kill_after` counts events."""
        self.keys = {k: v for k, v in {**self.keys, **edits}.items() if v is not None}
        self.state, self._events_left = State(), kill_after
        for line in self.events:
            self.state.apply(json.loads(line))
        file = SweepFile(Spec.model_validate(self.keys), Path(), Path("study"), None, None)
        try:
            begin_run(self, file, self.description, retry_failed=retry_failed)
            self.planner = Planner(self.state, self.record, self.description, workers, self.load)
            self._drive(workers)
            self.notices += self.planner.notices
            self.finished = True
        except Killed:
            self.finished = False
        return self

    def run_with_kills(self, every, **options):
        while not self.run(kill_after=every, **options).finished:
            assert len(self.events) < 50_000, "it makes no progress"
        return self

    def record(self, event):
        if self._events_left <= 0:
            raise Killed
        self._events_left -= 1
        self.events.append(json.dumps(event))
        self.state.apply(event)

    def _drive(self, workers):
        busy, order = [], itertools.count()
        while True:
            while len(busy) < workers and (assignment := self.planner.assign()):
                self.on_assignment(assignment)
                heapq.heappush(busy, (self.now, next(order), self._train(assignment)))
            if not busy:
                return
            self.idle_seconds += (workers - len(busy)) * (busy[0][0] - self.now)
            self.now, _, work = heapq.heappop(busy)
            if seconds := next(work, None):
                heapq.heappush(busy, (self.now + seconds, next(order), work))

    def _train(self, assignment):
        """Yields the seconds that each epoch of the stack takes."""
        live = {}
        for member in assignment.trials:
            trial = self.trials[member.number]
            start = trial.saved or trial.parent_epoch
            self.record(
                {"event": "start", "trial": trial.number, "attempt": member.attempt, "epoch": start}
            )
            live[trial] = assignment.until
        epoch = start
        while True:
            for trial, until in list(live.items()):
                if epoch >= (until or 1):
                    is_spent = epoch >= (self.state.spec.epochs or 1)
                    self._end(trial, "complete" if is_spent else "paused", live)
            if not live:
                return
            epoch += 1
            yield 0.5 + random.Random(assignment.trials[0].number).random()
            for trial in list(live):
                self._report(trial, epoch, assignment.asks_every_epoch, live)

    def _report(self, trial, epoch, asks_every_epoch, live):
        try:
            metrics = self.curve(trial.params, trial.seed, epoch)
        except ArithmeticError:
            return self._end(trial, "failed", live)
        diverged = has_diverged(metrics, [])
        saved = self.saves and not diverged
        self.record(
            {
                "event": "epoch",
                "trial": trial.number,
                "epoch": epoch,
                "seconds": 1,
                "metrics": metrics,
                "saved": saved,
            }
        )
        self.trained.append((trial.number, epoch))
        if diverged:
            return self._end(trial, "diverged", live)
        at_end = epoch >= (live[trial] or 1)
        if epoch < (self.state.spec.epochs or 1) and (not saved if at_end else asks_every_epoch):
            go_on, live[trial] = self.planner.on_trial_report(trial)
            if not go_on:
                self._end(trial, "pruned", live)

    def _end(self, trial, status, live):
        del live[trial]
        self.record({"event": "end", "trial": trial.number, "status": status, "time": self.now})
        self.planner.on_trial_returned(trial)

"""Trials that train together, epoch by epoch. A lone trial is a stack of one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sweep.engine.batches import Batches
from sweep.engine.cache import CachedNetwork
from sweep.engine.classes import Scorer
from sweep.engine.measures import EXAMPLES
from sweep.engine.places import Member, Places, Validation
from sweep.engine.program import GRADIENT_NORM, Program
from sweep.engine.schedules import rates_of
from sweep.engine.variables import Tensors, matched
from sweep.spec.objective import Objective
from sweep.store.weights import Arrays, read_arrays, write_arrays
from sweep.worker.trial import Trial

RECORDED = ("learning_rate", "examples_per_second", "parameters")


@dataclass(eq=False)
class StackedTrial:
    """One trial of a stack, with its engine parameters and all that its checkpoints hold."""

    trial: Trial
    cached: CachedNetwork
    settings: dict[str, Any]
    arrays: Arrays = field(default_factory=dict)  # its state; what is absent has its initial value
    best: dict[str, float] = field(default_factory=dict)  # for each objective, for `patience`
    stale: int = 0  # epochs since any of those improved
    position: list[int] = field(default_factory=list)  # in a stream of batches

    def restore(self, checkpoint: Path) -> None:
        """Loads the trial's state from the folder `checkpoint`."""
        arrays, notes = read_arrays(checkpoint)
        self.arrays = matched(self.cached.network.weights, arrays)
        self.best, self.stale, self.position = notes["best"], notes["stale"], notes["position"]

    def save(self, arrays: Arrays, position: list[int], folder: Path) -> None:
        """Writes a checkpoint of the state `arrays` into `folder`."""
        notes = {"best": self.best, "stale": self.stale, "position": position}
        write_arrays(folder, arrays | self.cached.architecture(arrays), notes)

    def is_out_of_patience(self, metrics: dict[str, float], objectives: list[Objective]) -> bool:
        """Takes note of an epoch's `metrics`, and says whether `patience` now ends the trial."""
        self.stale += 1
        for objective in objectives:
            value = objective.merit(metrics.get(objective.metric))
            if value > self.best.get(str(objective), -math.inf):
                self.best[str(objective)], self.stale = value, 0
        return self.stale >= (self.settings["patience"] or math.inf)


class Route(NamedTuple):
    """The program and the batches that a stack's live trials train with."""

    program: Program
    seated: list[StackedTrial]  # in each place. Copies of the first trial fill any to spare
    batches: Batches
    validation: Batches
    class_weights: np.ndarray  # empty if there are none


@dataclass
class Stack:
    """Trials at the same epoch and step, which train as one program."""

    trials: list[StackedTrial]
    route_for: Callable[[list[StackedTrial]], Route]  # asked again whenever a trial stops
    scorer: Scorer
    objectives: list[Objective]
    _unreported: Callable[[], None] | None = None  # reports the last epoch

    def train(self) -> None:
        """Trains until every trial is stopping, and leaves each with its last reported arrays."""
        packed: list[StackedTrial] = []
        try:
            while live := packed if self._unreported else self._live():
                if live != packed:
                    self._gather(packed := live)
                self._train_epoch(live)
        finally:
            self._report()

    def _live(self) -> list[StackedTrial]:
        return [stacked for stacked in self.trials if not stacked.trial.stopping]

    def _gather(self, live: list[StackedTrial]) -> None:
        """Lays the arrays of the `live` trials side by side, as the state of their program."""
        self._state: Tensors = {}  # the device needs the room
        self._epoch, self._step = live[0].trial.epoch, live[0].trial.step
        self._route = route = self.route_for(live)
        route.batches.position = live[0].position or route.batches.position
        members = [Member(stacked.cached.network, stacked.settings) for stacked in route.seated]
        self._places, network = Places(route.program, members), members[0].network
        self._sums = [n for n in (*network.sums, GRADIENT_NORM) if n in self._places.initial[0]]
        if self._step:  # a mean that the checkpoint lacks is unknown for this epoch
            unknown = dict.fromkeys(network.measures.totals, np.array(np.nan, np.float32))
            states = [unknown | stacked.arrays for stacked in route.seated]
        else:
            states = [
                {n: a for n, a in s.arrays.items() if n not in self._sums} for s in route.seated
            ]
        self._state = self._places.pack(states)

    def _train_epoch(self, live: list[StackedTrial]) -> None:
        places, (program, seated, batches, validation, class_weights) = self._places, self._route
        rates = rates_of([stacked.settings for stacked in seated], self._epoch, batches.steps)
        seed_of = {
            seed: _augmentation_seed(seed, self._epoch) for seed in {s.trial.seed for s in live}
        }
        constants = places.constants(rates, [seed_of[s.trial.seed] for s in seated], class_weights)
        if not self._step:
            self._state = self._state | places.zeroed(self._sums)
        loop, meanwhile = program.training(batches), self._unreported and self._report
        resumed, started = self._examples(), time.perf_counter()
        for pause in loop.run(
            batches, self._epoch, self._step, self._state, constants, meanwhile=meanwhile
        ):
            if meanwhile and self._live() != live:
                return  # the others go on from the epoch that was just reported
            self._state, meanwhile = pause.state, None
            if not (pause.is_last or self._save_and_continue(live, pause.steps)):
                return
        speed = (self._examples() - resumed) * len(live) / (time.perf_counter() - started)
        self._epoch, self._step = self._epoch + 1, 0
        network = live[0].cached.network
        trained = list(map(network.results, places.unpack(self._state, self._sums)[: len(live)]))
        self._state, validations = places.validate(self._state, validation)
        epoch = _Epoch(
            self._state, trained, validations, rates[0].tolist(), speed, batches.position
        )
        self._unreported = partial(self._report_epoch, live, epoch)
        # Where the device works by itself, checkpoints are written while it trains the next epoch.
        ends = [end for s in live for end in (s.trial.until, s.trial.budget) if end is not None]
        if not (loop.runs_ahead and self._epoch < min(ends, default=math.inf)):
            self._report()

    def _report(self) -> None:
        report, self._unreported = self._unreported, None
        if report:
            report()

    def _report_epoch(self, live: list[StackedTrial], epoch: "_Epoch") -> None:
        states = self._places.unpack(epoch.state)
        for place, stacked in enumerate(live):
            stacked.arrays, stacked.position = (arrays := states[place]), epoch.position
            network, (results, seen) = stacked.cached.network, epoch.validations[place]
            results |= self.scorer.scores(network.measures.scores, seen)
            metrics = epoch.trained[place] | {f"val_{n}": value for n, value in results.items()}
            if stacked.settings["clip_norm"] is not None:
                metrics["grad_norm"] = float(arrays[GRADIENT_NORM] / arrays[EXAMPLES])
            facts = (epoch.rates[place], epoch.speed, network.parameters)
            metrics.update(zip(RECORDED, facts, strict=True))
            last = stacked.is_out_of_patience(metrics, self.objectives)
            stacked.trial.report(metrics, partial(stacked.save, arrays, epoch.position), last=last)

    def _save_and_continue(self, live: list[StackedTrial], step: int) -> bool:
        """Saves any checkpoints that are due at this `step` of an epoch, and says whether to go on.

        Inside an epoch the trials stop only for a halt, and only once each has saved.
        """
        states: list[Arrays] = []

        def save(place: int, folder: Path) -> None:
            states.extend(() if states else self._places.unpack(self._state))
            live[place].save(states[place], self._route.batches.position, folder)

        def goes_on(place: int) -> bool:
            trial, before = live[place].trial, live[place].trial.checkpoint
            trial.save_partway(step, partial(save, place))
            return trial.checkpoint == before or not trial.stopping

        if all(map(goes_on, range(len(live)))):
            return True
        for place in range(len(live)):  # so that all can resume together
            goes_on(place)
        return False

    def _examples(self) -> float:
        return float(np.max(np.asarray(self._state[EXAMPLES])))


class _Epoch(NamedTuple):
    """An epoch that is trained and validated. The lists have an entry for each place."""

    state: Tensors
    trained: list[dict[str, float]]
    validations: list[Validation]
    rates: list[float]
    speed: float
    position: list[int]


def _augmentation_seed(seed: int, epoch: int) -> np.ndarray:
    """The seed of an epoch's `augment`, to whose second number the loop adds the step."""
    return np.array([np.random.default_rng([seed, epoch, 1]).integers(2**31), 0], np.int32)

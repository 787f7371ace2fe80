"""Trials that train together, epoch by epoch. A lone trial is a stack of one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sweep.engine.backends.tensorflow.batches import Batches
from sweep.engine.classes import Scorer
from sweep.engine.measures import EXAMPLES
from sweep.engine.network import Network
from sweep.engine.places import Places
from sweep.engine.program import GRADIENT_NORM, Program
from sweep.engine.schedules import rates_of
from sweep.engine.variables import matched
from sweep.spec.objective import Objective
from sweep.store.weights import Arrays, read_arrays, write_arrays
from sweep.worker.trial import Trial

RECORDED = ("learning_rate", "examples_per_second", "parameters")


class CannotStack(Exception):
    """The network is not the same in a stack as it is alone."""


class Feed(NamedTuple):
    """The data of one stack."""

    batches: Batches  # for training
    validation: Any  # examples
    class_weights: np.ndarray  # empty if there are none
    scorer: Scorer


@dataclass(eq=False)
class StackedTrial:
    """One trial of a stack, with its engine parameters and all that its checkpoints hold."""

    trial: Trial
    settings: dict[str, Any]
    arrays: Arrays = field(default_factory=dict)  # its state; what is absent has its initial value
    best: dict[str, float] = field(default_factory=dict)  # for each objective, for `patience`
    stale: int = 0  # epochs since any of those improved
    position: list[int] = field(default_factory=list)  # in a stream of batches

    def restore(self, checkpoint: Path, network: Network) -> None:
        """Takes up the state in the folder `checkpoint`, which must be of `network`."""
        arrays, notes = read_arrays(checkpoint)
        self.arrays = matched(network.weights, arrays)
        self.best, self.stale, self.position = notes["best"], notes["stale"], notes["position"]

    def is_out_of_patience(self, metrics: dict[str, float], objectives: list[Objective]) -> bool:
        """Takes note of an epoch's `metrics`, and says whether `patience` now ends the trial."""
        self.stale += 1
        for objective in objectives:
            value = objective.merit(metrics.get(objective.metric))
            if value > self.best.get(str(objective), -math.inf):
                self.best[str(objective)], self.stale = value, 0
        return self.stale >= (self.settings["patience"] or math.inf)


@dataclass
class Stack:
    """Trials at the same epoch and step, which train on the same batches as one program."""

    trials: list[StackedTrial]
    network: Network
    architecture: Callable[[Arrays], Arrays]  # what each checkpoint holds beside the state
    # The program and the validation batches. It is asked again whenever a trial stops.
    program_for: Callable[[list[StackedTrial]], tuple[Program, Batches]]
    feed: Feed
    objectives: list[Objective]

    def train(self) -> None:
        """Trains until every trial is stopping, and leaves each with its last arrays."""
        first, batches = self.trials[0], self.feed.batches
        self._epoch, self._step = first.trial.epoch, first.trial.step
        batches.position = first.position or batches.position
        packed: list[StackedTrial] = []
        while live := [stacked for stacked in self.trials if not stacked.trial.stopping]:
            if live != packed:
                self._gather(packed := live)
            self._train_epoch(live)

    def _gather(self, live: list[StackedTrial]) -> None:
        """Lays the arrays of the `live` trials side by side, as the state of their program."""
        program, self._validation = self.program_for(live)
        # Copies of the first fill any places to spare.
        self._seated = live + live[:1] * ((program.variant.width or 0) - len(live))
        self._places = Places(program, self.network, [each.settings for each in self._seated])
        initial = self._places.initial
        self._sums = [n for n in (*self.network.sums, GRADIENT_NORM) if n in initial]
        unknown = dict.fromkeys(self.network.measures.totals, np.array(np.nan, np.float32))
        for stacked in live:
            kept = {n: a for n, a in stacked.arrays.items() if self._step or n not in self._sums}
            if self._step:  # a mean that the checkpoint lacks is unknown for this epoch
                kept = unknown | kept
            stacked.arrays = {name: kept.get(name, array) for name, array in initial.items()}
        self._state = self._places.pack([stacked.arrays for stacked in self._seated])

    def _train_epoch(self, live: list[StackedTrial]) -> None:
        places, batches = self._places, self.feed.batches
        rates = rates_of([stacked.settings for stacked in self._seated], self._epoch, batches.steps)
        seed = _augmentation_seed(live[0].trial.seed, self._epoch)
        constants = places.constants(rates, seed, self.feed.class_weights)
        if not self._step:
            self._state |= places.zeroed(self._sums)
        loop = places.program.training(batches)
        resumed, started = self._examples(), time.perf_counter()
        for pause in loop.run(batches, self._epoch, self._step, self._state, constants):
            self._state = pause.state
            if not (pause.is_last or all(self._save_and_continue(s, pause.steps) for s in live)):
                for stacked in live:  # so that all can resume together
                    self._save_and_continue(stacked, pause.steps)
                return
        speed = (self._examples() - resumed) * len(live) / (time.perf_counter() - started)
        self._epoch, self._step = self._epoch + 1, 0
        trained = list(
            map(self.network.results, places.unpack(self._state, self._sums)[: len(live)])
        )
        self._state, validations = places.validate(self._state, self._validation)
        for place, (stacked, arrays) in enumerate(
            zip(live, places.unpack(self._state), strict=False)
        ):
            stacked.arrays, stacked.position = arrays, batches.position
            results, seen = validations[place]
            results |= self.feed.scorer.scores(self.network.measures.scores, seen)
            metrics = trained[place] | {f"val_{name}": value for name, value in results.items()}
            if stacked.settings["clip_norm"] is not None:
                metrics["grad_norm"] = float(arrays[GRADIENT_NORM] / arrays[EXAMPLES])
            facts = (float(rates[0, place]), speed, self.network.parameters)
            metrics.update(zip(RECORDED, facts, strict=True))
            last = stacked.is_out_of_patience(metrics, self.objectives)
            stacked.trial.report(metrics, partial(self._save, stacked), last=last)

    def _save_and_continue(self, stacked: StackedTrial, step: int) -> bool:
        """Inside an epoch a trial stops only for a halt, and only once it has saved."""
        trial, before = stacked.trial, stacked.trial.checkpoint
        trial.save_partway(step, partial(self._save_partway, stacked))
        return trial.checkpoint == before or not trial.stopping

    def _examples(self) -> float:
        return float(np.max(self._state[EXAMPLES]))

    def _save_partway(self, stacked: StackedTrial, folder: Path) -> None:
        stacked.arrays = self._places.unpack(self._state)[self._seated.index(stacked)]
        stacked.position = self.feed.batches.position
        self._save(stacked, folder)

    def _save(self, stacked: StackedTrial, folder: Path) -> None:
        notes = {"best": stacked.best, "stale": stacked.stale, "position": stacked.position}
        write_arrays(folder, stacked.arrays | self.architecture(stacked.arrays), notes)


def _augmentation_seed(seed: int, epoch: int) -> np.ndarray:
    """The seed of an epoch's `augment`, to whose second number the loop adds the step."""
    return np.array([np.random.default_rng([seed, epoch, 1]).integers(2**31), 0], np.int32)

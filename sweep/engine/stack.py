"""Trials that train together, epoch by epoch. A lone trial is a stack of one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sweep.engine.backends.tensorflow.batches import Batches
from sweep.engine.network import EXAMPLES, Network
from sweep.engine.program import GRADIENT_NORM, SETTINGS, Program
from sweep.engine.schedules import learning_rates
from sweep.engine.variables import matched
from sweep.spec.objective import Objective
from sweep.store.weights import Arrays, read_arrays, write_arrays
from sweep.worker.trial import Trial

RECORDED = ("learning_rate", "examples_per_second", "parameters")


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
    architecture: Arrays  # saved in each checkpoint
    program_for: Callable[[list[StackedTrial]], Program]  # asked again whenever a trial stops
    batches: Batches
    validation: Batches
    objectives: list[Objective]

    def train(self) -> None:
        """Trains until every trial is stopping, and leaves each with its last arrays."""
        first = self.trials[0]
        self._epoch, self._step = first.trial.epoch, first.trial.step
        self.batches.position = first.position or self.batches.position
        packed: list[StackedTrial] = []
        while live := [stacked for stacked in self.trials if not stacked.trial.stopping]:
            if live != packed:
                self._gather(packed := live)
            self._train_epoch(live)

    def _gather(self, live: list[StackedTrial]) -> None:
        """Lays the arrays of the `live` trials side by side, as the state of their program."""
        self._program = program = self.program_for(live)
        self._initial = program.initial(self.network)
        self._sums = [n for n in (*self.network.sums, GRADIENT_NORM) if n in self._initial]
        for stacked in live:
            kept = {n: a for n, a in stacked.arrays.items() if self._step or n not in self._sums}
            if self._step:  # a mean that the checkpoint lacks is unknown for this epoch
                kept = dict.fromkeys(self.network.totals, np.array(np.nan, np.float32)) | kept
            stacked.arrays = {name: kept.get(name, a) for name, a in self._initial.items()}
        # Copies of the first fill any places to spare.
        self._places = live + live[:1] * ((program.variant.width or 0) - len(live))
        self._state = self._pack([stacked.arrays for stacked in self._places])

    def _train_epoch(self, live: list[StackedTrial]) -> None:
        rates = self._rates()
        constants = self._constants() | {
            "rates": self._by_trial(rates.astype(np.float32)),
            "seed": _augmentation_seed(live[0].trial.seed, self._epoch),
            "dropout": self.network.dropout_rates,
        }
        if not self._step:
            self._state |= self._zeroed(self._sums)
        loop = self._program.training(self.batches)
        resumed, started = self._examples(), time.perf_counter()
        for pause in loop.run(self.batches, self._epoch, self._step, self._state, constants):
            self._state = pause.state
            if not (pause.is_last or all(self._save_and_continue(s, pause.steps) for s in live)):
                for stacked in live:  # so that all can resume together
                    self._save_and_continue(stacked, pause.steps)
                return
        speed = (self._examples() - resumed) * len(live) / (time.perf_counter() - started)
        self._epoch, self._step = self._epoch + 1, 0
        fresh = self._state | self._zeroed(self.network.sums)
        tested = self._unpack(self._program.test(fresh, self.validation, constants))
        trained = self._unpack(self._state)
        for stacked in live:
            index = self._places.index(stacked)
            stacked.arrays = trained[index]
            metrics = self._metrics(stacked, tested[index])
            facts = (float(rates[0, index]), speed, self.network.parameters)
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

    def _metrics(self, stacked: StackedTrial, tested: Arrays) -> dict[str, float]:
        network, trained = self.network, stacked.arrays
        metrics = network.results(trained)
        metrics |= {f"val_{name}": value for name, value in network.results(tested).items()}
        if stacked.settings["clip_norm"] is not None:
            metrics["grad_norm"] = float(trained[GRADIENT_NORM] / trained[EXAMPLES])
        return metrics

    def _rates(self) -> np.ndarray:
        """The learning rates as steps x trials, with one row if none changes within the epoch."""
        steps = self.batches.steps or 1
        if all(stacked.settings["schedule"] == "constant" for stacked in self._places):
            steps = 1
        epochs = self._epoch + np.arange(steps) / steps
        return np.stack([learning_rates(s.settings, epochs) for s in self._places], axis=1)

    def _constants(self) -> Arrays:
        values = {name: [s.settings[name] for s in self._places] for name in SETTINGS}
        values["clip_norm"] = [norm or math.inf for norm in values["clip_norm"]]
        return {name: self._by_trial(np.array(v, np.float32)) for name, v in values.items()}

    def _by_trial(self, values: np.ndarray) -> np.ndarray:
        return values if self._program.variant.stacked else values[..., 0]

    def _zeroed(self, names: list[str]) -> dict[str, Any]:
        return self._pack([{n: self._initial[n] for n in names}] * len(self._places))

    def _pack(self, states: list[Arrays]) -> dict[str, Any]:
        return {
            name: first if self._program.is_shared(name) else np.stack([s[name] for s in states])
            for name, first in states[0].items()
        }

    def _unpack(self, state: dict[str, Any]) -> list[Arrays]:
        arrays = {name: np.asarray(state[name]) for name in self._initial if name in state}
        return [
            {n: a if self._program.is_shared(n) else a[index, ...] for n, a in arrays.items()}
            for index in range(len(self._places))
        ]

    def _save_partway(self, stacked: StackedTrial, folder: Path) -> None:
        stacked.arrays = self._unpack(self._state)[self._places.index(stacked)]
        self._save(stacked, folder)

    def _save(self, stacked: StackedTrial, folder: Path) -> None:
        notes = {"best": stacked.best, "stale": stacked.stale, "position": self.batches.position}
        write_arrays(folder, stacked.arrays | self.architecture, notes)


def _augmentation_seed(seed: int, epoch: int) -> np.ndarray:
    """The seed of an epoch's `augment`, to whose second number the loop adds the step."""
    return np.array([np.random.default_rng([seed, epoch, 1]).integers(2**31), 0], np.int32)

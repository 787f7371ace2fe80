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
from sweep.engine.variables import check_fit
from sweep.spec.objective import Objective
from sweep.store.weights import Arrays, read_arrays, write_arrays
from sweep.worker.trial import Trial

RECORDED = ("learning_rate", "examples_per_second", "parameters")


@dataclass(eq=False)
class StackedTrial:
    trial: Trial
    settings: dict[str, Any]
    arrays: Arrays = field(default_factory=dict)  # its state; what is absent has its initial value
    best: dict[str, float] = field(default_factory=dict)  # for each objective, for `patience`
    stale: int = 0  # epochs since any of those improved
    position: list[int] = field(default_factory=list)  # in a stream of batches

    def restore(self, checkpoint: Path) -> None:
        self.arrays, notes = read_arrays(checkpoint)
        self.best, self.stale, self.position = notes["best"], notes["stale"], notes["position"]

    def is_out_of_patience(self, metrics: dict[str, float], objectives: list[Objective]) -> bool:
        self.stale += 1
        for objective in objectives:
            value = objective.merit(metrics.get(objective.metric))
            if value > self.best.get(str(objective), -math.inf):
                self.best[str(objective)], self.stale = value, 0
        return self.stale >= (self.settings["patience"] or math.inf)


class Stack:
    def __init__(
        self,
        members: list[StackedTrial],
        network: Network,
        program_for: Callable[[list[StackedTrial]], Program],
        batches: Batches,
        validation: Callable[[], Batches],
        objectives: list[Objective],
        architecture: Arrays,
    ) -> None:
        self._everyone, self._program_for, self._architecture = members, program_for, architecture
        self._batches, self._validation, self._objectives = batches, validation, objectives
        self._network = network
        self._epoch, self._step = members[0].trial.epoch, members[0].trial.step
        batches.position = members[0].position or batches.position

    def train(self) -> None:
        """Until every trial is stopping. Each member is left with its last arrays."""
        packed: list[StackedTrial] = []
        while live := [member for member in self._everyone if not member.trial.stopping]:
            if live != packed:
                self._gather(packed := live)
            self._train_epoch(live)

    def _gather(self, live: list[StackedTrial]) -> None:
        self._program = program = self._program_for(live)
        self._initial = program.initial(self._network)
        self._sums = [n for n in (*self._network.sums, GRADIENT_NORM) if n in self._initial]
        for member in live:
            if member.arrays:
                check_fit(self._network.weights, member.arrays)
            kept = {n: a for n, a in member.arrays.items() if self._step or n not in self._sums}
            if self._step:  # a mean that the checkpoint lacks is unknown for this epoch
                kept = dict.fromkeys(self._network.totals, np.array(np.nan, np.float32)) | kept
            member.arrays = {name: kept.get(name, a) for name, a in self._initial.items()}
        # Copies of the first fill any places to spare.
        self._members = live + live[:1] * ((program.variant.width or 0) - len(live))
        self._state = self._pack([member.arrays for member in self._members])

    def _train_epoch(self, live: list[StackedTrial]) -> None:
        rates = self._rates()
        constants = self._constants() | {
            "rates": self._by_member(rates.astype(np.float32)),
            "seed": _augmentation_seed(live[0].trial.seed, self._epoch),
            "dropout": self._network.dropout_rates,
        }
        if not self._step:
            self._state |= self._zeroed(self._sums)
        loop = self._program.training(self._batches)
        resumed, started = self._examples(), time.perf_counter()
        for chunk in loop.run(self._batches, self._epoch, self._step, self._state, constants):
            self._state = chunk.state
            if not (chunk.is_last or all(self._goes_on(m, chunk.steps) for m in live)):
                for member in live:  # so that all can resume together
                    self._goes_on(member, chunk.steps)
                return
        speed = (self._examples() - resumed) * len(live) / (time.perf_counter() - started)
        self._epoch, self._step = self._epoch + 1, 0
        network = self._network
        fresh = self._state | self._zeroed(network.sums)
        tested = self._unpack(self._program.test(fresh, self._validation(), constants))
        trained = self._unpack(self._state)
        for member in live:
            index = self._members.index(member)
            member.arrays = trained[index]
            facts = (float(rates[0, index]), speed, network.parameters)
            metrics = self._metrics(member, tested[index]) | dict(zip(RECORDED, facts, strict=True))
            last = member.is_out_of_patience(metrics, self._objectives)
            member.trial.report(metrics, partial(self._save, member), last=last)

    def _goes_on(self, member: StackedTrial, step: int) -> bool:
        """Inside an epoch a trial stops only for a halt, and only once it has saved."""
        trial, before = member.trial, member.trial.checkpoint
        trial.save_partway(step, partial(self._save_partway, member))
        return trial.checkpoint == before or not trial.stopping

    def _examples(self) -> float:
        return float(np.max(self._state[EXAMPLES]))

    def _metrics(self, member: StackedTrial, tested: Arrays) -> dict[str, float]:
        network, trained = self._network, member.arrays
        metrics = network.results(trained)
        metrics |= {f"val_{name}": value for name, value in network.results(tested).items()}
        if member.settings["clip_norm"] is not None:
            metrics["grad_norm"] = float(trained[GRADIENT_NORM] / trained[EXAMPLES])
        return metrics

    def _rates(self) -> np.ndarray:
        """Steps x members. One row stands for them all if no rate changes within the epoch."""
        steps = self._batches.steps or 1
        if all(member.settings["schedule"] == "constant" for member in self._members):
            steps = 1
        epochs = self._epoch + np.arange(steps) / steps
        return np.stack([learning_rates(m.settings, epochs) for m in self._members], axis=1)

    def _constants(self) -> Arrays:
        values = {name: [m.settings[name] for m in self._members] for name in SETTINGS}
        values["clip_norm"] = [norm or math.inf for norm in values["clip_norm"]]
        return {name: self._by_member(np.array(v, np.float32)) for name, v in values.items()}

    def _by_member(self, values: np.ndarray) -> np.ndarray:
        return values if self._program.variant.stacked else values[..., 0]

    def _zeroed(self, names: list[str]) -> dict[str, Any]:
        return self._pack([{n: self._initial[n] for n in names}] * len(self._members))

    def _pack(self, members: list[Arrays]) -> dict[str, Any]:
        return {
            name: first if self._program.is_shared(name) else np.stack([m[name] for m in members])
            for name, first in members[0].items()
        }

    def _unpack(self, state: dict[str, Any]) -> list[Arrays]:
        arrays = {name: np.asarray(state[name]) for name in self._initial if name in state}
        return [
            {n: a if self._program.is_shared(n) else a[index, ...] for n, a in arrays.items()}
            for index in range(len(self._members))
        ]

    def _save_partway(self, member: StackedTrial, folder: Path) -> None:
        member.arrays = self._unpack(self._state)[self._members.index(member)]
        self._save(member, folder)

    def _save(self, member: StackedTrial, folder: Path) -> None:
        notes = {"best": member.best, "stale": member.stale, "position": self._batches.position}
        write_arrays(folder, member.arrays | self._architecture, notes)


def _augmentation_seed(seed: int, epoch: int) -> np.ndarray:
    """The loop adds the step to the second number."""
    return np.array([np.random.default_rng([seed, epoch, 1]).integers(2**31), 0], np.int32)

"""Gives each stack the fastest program that has been shown to train its networks as Keras does."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.engine import options
from sweep.engine.backends.chosen import backend
from sweep.engine.batches import Batches, Seed
from sweep.engine.cache import CachedNetwork
from sweep.engine.padding import Units, units_of
from sweep.engine.program import Program, Variant
from sweep.engine.schedules import rates_of
from sweep.engine.stack import Route, StackedTrial
from sweep.engine.variables import attributes_of
from sweep.engine.verification import Check
from sweep.engine.workload import Workload
from sweep.internals.keras import layers_of

_DENSE_VALIDATION_BATCH = 500
_HOW = {"plain": "as Keras's own loop would, with no shortcut", "eager": "eagerly, which is slow"}


class CannotStack(Exception):
    """The network is not the same in a stack as it is alone."""


@dataclass
class Chooser:
    """Chooses each stack's program and batches. `train` and `validation` are on the device."""

    workload: Workload
    train: Any
    validation: Any
    class_weights: Callable[[dict[str, Any]], np.ndarray]  # for a trial's settings

    def route(self, stack: list[StackedTrial], live: list[StackedTrial]) -> Route:
        """How those trials of `stack` that are still `live` train. It raises CannotStack if they
        must do so one at a time.
        """
        # The smallest network has the most padding, so it is the one to check.
        checked = min(live, key=lambda stacked: stacked.cached.network.parameters)
        cached, trial, settings = checked.cached, checked.trial, checked.settings
        size, batches = settings["batch_size"], self._batches(checked, trial.seed)
        epochs = max((self.workload.spec.epochs or 1) - trial.epoch, 1)
        largest = max((stacked.cached.plan for stacked in stack), key=lambda p: p.numbers(size))
        spare = largest.spare_width(size, (batches.steps or 1) * epochs)
        wanted = self._variant(stack, len(live), batches.steps or 1, spare)
        program = cached.program(wanted, spare)
        seated = live + live[:1] * ((program.variant.width or 0) - len(live))
        # A trace keeps its seed, so an attempt that goes on needs another for fresh noise.
        seed = int(np.random.default_rng([trial.seed, trial.epoch, trial.step, 2]).integers(2**31))
        backend.set_seed(seed, restart=False)
        check = Check(
            cached.network,
            settings["optimizer"],
            cached.program,
            lambda seeds: self._batches(checked, seeds),
            backend.batches_of(self.validation, size),
            len(rates_of([stacked.settings for stacked in live], 0, batches.steps)),
            self.class_weights(settings),
            seed,
        )
        verdicts, sizes = cached.findings.verdicts, cached.findings.validation_sizes
        if program.variant not in verdicts:
            verdicts[program.variant] = check.judge(program)
        path, reason, draws = verdicts[program.variant]
        reason = reason.rstrip(".")
        if path == "fast":
            if size not in sizes:
                sizes[size] = self._validation_size(cached, check, program, size)
            size = sizes[size]
        elif wanted.stacked:
            for stacked in live:
                stacked.trial.log(f"sweep: this trial trains alone, since in a stack {reason}.")
            raise CannotStack
        else:
            trial.log(f"sweep: this network trains {_HOW[path]}, since {reason}.")
            _seed_generators(cached, seed, restart=draws)
            program = cached.program(wanted.on(path, seed if draws else None))
        if wanted.own_batches:
            batches = self._batches(checked, tuple(stacked.trial.seed for stacked in seated))
        validation = backend.batches_of(self.validation, size)
        return Route(program, seated, batches, validation, check.class_weights)

    def batches(self, settings: dict[str, Any], seed: Seed) -> Batches:
        """The training batches of a trial with these `settings`."""
        size, steps = settings["batch_size"], settings["steps_per_epoch"]
        return backend.batches_of(self.train, size, seed, steps)

    def _batches(self, stacked: StackedTrial, seed: Seed) -> Batches:
        # A stateful layer carries each row's state on to the same row of the next batch.
        is_in_order = stacked.cached.network.stateful_batch_size
        return self.batches(stacked.settings, None if is_in_order else seed)

    def _variant(self, stack: list[StackedTrial], width: int, steps: int, spare: float) -> Variant:
        """The variant for `width` live trials of `stack`. Those that have stopped count too, so
        that little is compiled again as they do.
        """
        cached, settings = stack[0].cached, [stacked.settings for stacked in stack]
        optimizers = tuple(sorted({each["optimizer"] for each in settings}))
        has_seeds = len({stacked.trial.seed for stacked in stack}) > 1
        is_stacked = (width if backend.TAKES_ANY_SIZE else len(stack)) > 1
        has_networks = len({stacked.cached for stacked in stack}) > 1
        steps_in_all = steps * self.workload.epochs_on_one_program
        return Variant(
            optimizers,
            momentum=any(each["momentum"] for each in settings),
            l2=any(each["l2"] for each in settings),
            clip=any(each["clip_norm"] for each in settings),
            classes=len(self.class_weights(settings[0])),
            stacked=is_stacked,
            mixed=has_networks or has_seeds or len(optimizers) > 1,
            own_batches=has_seeds and not cached.network.stateful_batch_size,
            room=self._room(stack, spare),
            **cached.plan.options(
                self.train, settings[0]["batch_size"], steps_in_all, width, is_stacked
            ),
        )

    def _room(self, stack: list[StackedTrial], spare: float) -> Units:
        """The widths to pad the stack's networks to, or none. They are padded if they differ, or if
        later trials of other widths could then use the same program at little cost.
        """
        family, spec = stack[0].cached.family, self.workload.spec
        if backend.TAKES_ANY_SIZE or not family.is_elastic:
            return ()
        networks = {stacked.cached.network for stacked in stack}
        differ = len(set(map(units_of, networks))) > 1
        may_differ = spec.stack != 1 and not spec.space.varying <= options.DEFAULTS.keys()
        is_new = units_of(stack[0].cached.network) != units_of(family.network)
        saves_compiling = may_differ and is_new and len(stack) <= spare
        return family.padding.room_for(networks) if differ or saves_compiling else ()

    def _validation_size(
        self, cached: CachedNetwork, check: Check, program: Program, size: int
    ) -> int:
        """Validation's batch size: a multiple of `size` if that is faster and changes no figure."""
        factor = -(-_DENSE_VALIDATION_BATCH // size)
        may_widen = cached.plan.is_dense and not cached.network.measures.depends_on_batches
        if not (may_widen and factor > 1 and backend.has_one_shape(self.validation)):
            return size
        wide = backend.batches_of(self.validation, size * factor)
        return size * factor if check.allows_wider(program, wide, factor) else size


def _seed_generators(cached: CachedNetwork, seed: int, restart: bool) -> None:
    """Seeds the generators whose state no checkpoint holds."""
    backend.set_seed(seed, restart)
    random.seed(seed)
    np.random.seed(seed)
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    held = (
        found for layer in layers_of(cached.network.model) for found in attributes_of(layer, kinds)
    )
    for number, (_, generator) in enumerate(held, seed + 1):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(number).state
        else:
            generator.seed(number)

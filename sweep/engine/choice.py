"""Gives each stack the fastest program that has been shown to train its network as Keras does."""

import random

import numpy as np

from sweep.engine.backends.tensorflow import operations as backend
from sweep.engine.backends.tensorflow.batches import Batches, batches_of, has_one_shape
from sweep.engine.cache import CachedNetwork
from sweep.engine.program import Program, Variant
from sweep.engine.schedules import rates_of
from sweep.engine.stack import CannotStack, Feed, StackedTrial
from sweep.engine.variables import attributes_of
from sweep.engine.verification import Check
from sweep.internals.keras import layers_of

_DENSE_VALIDATION_BATCH = 500
_HOW = {"plain": "on Keras's own variables, with no shortcut", "eager": "eagerly, which is slow"}


def checked_program(
    cached: CachedNetwork, wanted: Variant, spare: float, feed: Feed, stack: list[StackedTrial]
) -> tuple[Program, Batches]:
    """The program for `wanted`, or a slower one if that fails its check, and the batches to
    validate on. It raises CannotStack if the trials of `stack` must train one at a time.
    """
    fast, findings, trial = cached.program(wanted, spare), cached.findings, stack[0].trial
    # A trace keeps its seed, so an attempt that goes on needs another if its noise is to be fresh.
    seed = int(np.random.default_rng([trial.seed, trial.epoch, trial.step, 2]).integers(2**31))
    backend.set_seed(seed, restart=False)
    size = stack[0].settings["batch_size"]
    validation = batches_of(feed.validation, size)
    rates = rates_of([stacked.settings for stacked in stack], 0, feed.batches.steps)
    check = Check(
        cached.network,
        cached.program,
        feed.batches,
        validation,
        len(rates),
        feed.class_weights,
        seed,
    )
    if fast.variant not in findings.verdicts:
        findings.verdicts[fast.variant] = check.judge(fast)
    path, reason, draws = findings.verdicts[fast.variant]
    if path == "fast":
        if size not in findings.validation_sizes:
            findings.validation_sizes[size] = _validation_size(cached, check, fast, feed, size)
        return fast, batches_of(feed.validation, findings.validation_sizes[size])
    reason = reason.rstrip(".")
    if wanted.stacked:
        for stacked in stack:
            stacked.trial.log(f"sweep: this trial trains alone, since in a stack {reason}.")
        raise CannotStack
    trial.log(f"sweep: this network trains {_HOW[path]}, since {reason}.")
    _seed_generators(cached, seed, restart=draws)
    return cached.program(wanted.on(path, seed if draws else None)), validation


def _validation_size(
    cached: CachedNetwork, check: Check, program: Program, feed: Feed, size: int
) -> int:
    """A multiple of the batch `size` that validates faster to the same figures, if there is one."""
    factor = -(-_DENSE_VALIDATION_BATCH // size)
    may_widen = cached.plan.is_dense and not cached.network.measures.depends_on_batches
    if not (may_widen and factor > 1 and has_one_shape(feed.validation)):
        return size
    wide = batches_of(feed.validation, size * factor)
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

"""The `function` trainer: the user keeps the loop, in any framework."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from sweep.errors import InputError
from sweep.spec.file import SweepFile
from sweep.usercode import importing
from sweep.usercode.description import Description
from sweep.usercode.objects import add_object, pickle_object
from sweep.usercode.searching import refusing_searches
from sweep.worker.seeding import Seeder
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer
from sweep.worker.trial import NotResumed, StaleResult, Trial

_KEY = ("function",)


def describe(file: SweepFile) -> Description:
    """Checks the sweep file's `function` and finds its source, without calling it."""
    assert file.spec.function is not None
    description = Description.of(file)
    if file.function is None:
        description.add_reference(file.spec.function, "train", "function")
        return description
    try:
        pickle_object(file.function)
    except Exception as error:
        raise InputError(
            f"it uses something that cannot be sent to a worker ({error}). "
            "Create that inside the function.",
            _KEY,
        ) from None
    add_object(description, file.function, file.spec.function)
    return description


def preload(setup: Setup) -> None:
    """Imports the modules that the sweep file lists under `preload`."""
    importing.pin(setup.code)
    if setup.spec.preload:
        with refusing_searches(setup.code.values()):
            importing.import_all(setup.spec.preload, setup.base)


def create(setup: Setup) -> Trainer:
    """Loads the user's function in a worker, and returns the trainer that calls it."""
    preload(setup)  # done already, unless it failed: then this is where that is reported
    with refusing_searches(setup.code.values()):
        if setup.function:
            return FunctionTrainer(cloudpickle.loads(setup.function))
        assert setup.spec.function is not None
        reference = importing.qualified(setup.spec.function, "train")
        return FunctionTrainer(importing.load(reference, setup.base, _KEY))


class FunctionTrainer(Trainer):
    """Calls the user's `function` once for each attempt of a trial."""

    def __init__(self, function: Callable[[Trial], Any]) -> None:
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise InputError(
                "the function must take one argument, the trial: `def train(trial):`.", _KEY
            ) from None
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise InputError(
                "the function must be a plain one, with no `yield` or `async`. "
                "Call trial.report(metrics) after each epoch.",
                _KEY,
            )
        self._function, self._seeder = function, Seeder()

    def train(self, trials: list[Trial]) -> None:
        (trial,) = trials
        try:
            self._call(trial)
        except NotResumed:
            trial.start_again(
                "the trainer never looked at trial.checkpoint, so it cannot have gone on from its "
                "saved state. Load that when it is not None"
            )
            self._call(trial)
        except (StaleResult, UnboundLocalError):  # as from `return loss` after an empty loop
            if not trial.has_only_resumed:
                raise
            trial.repeat_last_epoch()
            self._call(trial)

    def _call(self, trial: Trial) -> None:
        with self._seeder.seeded(trial.seed):
            trial.hand_to_function()
            try:
                returned = self._function(trial)
            except Exception as error:
                # Only a function that has imported Optuna can raise this.
                if not isinstance(error, getattr(sys.modules.get("optuna"), "TrialPruned", ())):
                    raise
                trial.prune()
            else:
                trial.accept(returned)

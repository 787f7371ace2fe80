"""The `function` trainer: the user keeps the loop, in any framework."""

import ast
import hashlib
import importlib
import inspect
import random
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import cloudpickle

from sweep.errors import InputError
from sweep.spec.file import SweepFile
from sweep.spec.space import Params
from sweep.trainers import sources
from sweep.trainers.base import Setup, Trainer
from sweep.trainers.describe import Description, fingerprint_code
from sweep.trainers.trial import Trial


def describe(file: SweepFile) -> Description:
    assert file.spec.function is not None
    description = Description(file.base)
    if file.function:
        description.fingerprints[f"the function {file.spec.function}"] = _fingerprint(file.function)
    else:
        description.add_reference(file.spec.function, "train", "function")
    return description


def preload(setup: Setup) -> None:
    for name in setup.spec.preload:
        importlib.import_module(name)


def create(setup: Setup) -> Trainer:
    if setup.function:
        return FunctionTrainer(cloudpickle.loads(setup.function))
    assert setup.spec.function is not None
    reference = sources.qualified(setup.spec.function, "train")
    return FunctionTrainer(sources.load(reference, setup.base, ("function",)))


class FunctionTrainer:
    def __init__(self, function: Callable[[Trial], Any]) -> None:
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise InputError(
                "the function must take one argument, the trial: `def train(trial):`.",
                ("function",),
            ) from None
        self._function = function

    def width(self, params: Params) -> int:
        return 1

    def train(self, trials: list[Trial]) -> None:
        (trial,) = trials
        _seed_libraries(trial.seed)
        trial.accept(self._function(trial))


def _seed_libraries(seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _fingerprint(function: Callable[..., Any]) -> str:
    try:
        return fingerprint_code(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, TypeError, SyntaxError):
        return hashlib.sha256(cloudpickle.dumps(function)).hexdigest()[:32]

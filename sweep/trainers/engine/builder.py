"""Calling the user's `build`, so that a network never depends on what was built before it."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import keras

from sweep.errors import InputError, suggest
from sweep.spec.space import Params
from sweep.trainers.data import Data
from sweep.trainers.engine.options import DEFAULTS


class Builder:
    def __init__(self, build: Callable[..., Any]) -> None:
        self._build = build
        parameters = list(inspect.signature(build).parameters.values())
        if not parameters:
            raise InputError("build must take the data first: `def build(data, ...)`.", ("model",))
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        self.own = frozenset(p.name for p in parameters[1:] if p.kind not in variadic)
        self._policy = keras.config.dtype_policy()  # as importing the user's file left it

    def check_names(self, names: Iterable[str]) -> None:
        known = self.own | DEFAULTS.keys()
        for name in names:
            if name not in known and not self._takes_any:
                raise InputError(
                    f"neither build nor the engine takes this parameter. {suggest(name, known)}",
                    ("params", name),
                )

    def arguments(self, params: Params) -> Params:
        return {k: v for k, v in params.items() if k in self.own or k not in DEFAULTS}

    def build(self, data: Data, arguments: Params, seed: int) -> keras.Model:
        keras.backend.clear_session(free_memory=False)  # layers' names count from the start again
        keras.config.set_dtype_policy(self._policy)
        keras.utils.set_random_seed(seed)
        try:
            return self._build(data, **arguments)
        finally:
            keras.config.set_dtype_policy(self._policy)

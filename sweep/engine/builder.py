"""Calling the user's `build`, so that a network never depends on what was built before it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any
from unittest.mock import patch

import keras
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.framework import random_seed

from sweep.data.loading import Data
from sweep.engine.options import DEFAULTS
from sweep.errors import InputError, RefusedError
from sweep.spec.space import Params


class Builder:
    def __init__(self, build: Callable[..., Any]) -> None:
        self._build = build
        parameters = list(inspect.signature(build).parameters.values())
        if not parameters:
            raise InputError("build must take the data first: `def build(data, ...)`.", ("model",))
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        self.own = frozenset(p.name for p in parameters[1:] if p.kind not in variadic)
        self._policy = keras.config.dtype_policy()  # as importing the user's file left it

    def arguments(self, params: Params) -> Params:
        return {k: v for k, v in params.items() if k in self.own or k not in DEFAULTS}

    def build(self, data: Data, arguments: Params, seed: int) -> keras.Model:
        try:
            with _seeded(seed), _noting_optimizers() as given:
                keras.config.set_dtype_policy(self._policy)
                model = self._build(data, **arguments)
        finally:
            keras.config.set_dtype_policy(self._policy)
        # The bare name of the engine's default asks for nothing that the engine would not do.
        if isinstance(model, keras.Model) and given.get(model) not in (None, DEFAULTS["optimizer"]):
            raise RefusedError(
                "build compiles the model with an optimizer, but the engine trains with its own. "
                "Call compile(loss=...) without one, and set `optimizer` and `lr` under `params`. "
                "To keep yours, train in a `function` with sweep.keras.fit.",
                ("model",),
            )
        return model


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Starts layers' names and every random generator again.

    To restart its stateful generators, TensorFlow drops every kernel, and with them all optimized
    graphs. Keras's initializers are stateless, so that is put off until something draws from one.
    """
    with patch.object(pywrap_tfe, "TFE_ContextClearCaches", lambda _: None):
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(seed)
    restart, get_seed = cache(context.context().clear_kernel_cache), random_seed.get_seed

    def restarting(operation_seed: int | None) -> Any:
        restart()
        return get_seed(operation_seed)

    with patch.object(random_seed, "get_seed", restarting):
        yield


@contextmanager
def _noting_optimizers() -> Iterator[dict[keras.Model, Any]]:
    """What `compile` is given, for each model. Later it cannot be told from Keras's default."""
    given: dict[keras.Model, Any] = {}
    original = keras.Model.compile

    @wraps(original)
    def noting(model: keras.Model, *args: Any, **kwargs: Any) -> Any:
        given[model] = args[0] if args else kwargs.get("optimizer")
        return original(model, *args, **kwargs)

    with patch.object(keras.Model, "compile", noting):
        yield given

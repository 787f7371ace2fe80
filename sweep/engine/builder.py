"""Calling the user's `build`, so that a network never depends on what was built before it."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import keras

from sweep.data.loading import Data
from sweep.engine.backends.chosen import backend
from sweep.engine.limits import check_trainable
from sweep.engine.network import Network
from sweep.engine.options import DEFAULTS, settings_of
from sweep.errors import InputError, RefusedError
from sweep.spec.space import Params


class Builder:
    """Calls the user's function `build`, whose parameters after the data are named in `own`."""

    def __init__(self, build: Callable[..., Any]) -> None:
        if backend is None:
            raise InputError(
                "the engine runs on TensorFlow or JAX, but this process has Keras on "
                f"{keras.backend.backend()}. Start one in which KERAS_BACKEND is not set."
            )
        self._build = build
        parameters = list(inspect.signature(build).parameters.values())
        if not parameters:
            raise InputError("build must take the data first: `def build(data, ...)`.", ("model",))
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        self.own = frozenset(p.name for p in parameters[1:] if p.kind not in variadic)
        self._policy = keras.config.dtype_policy()  # as importing the user's file left it
        # Whether the last build drew from a stateful generator, such as tf.random.normal's.
        # Such a generator must be restarted, which would slow down the other builds.
        self._draws = True

    def arguments(self, params: Params) -> Params:
        """The part of a trial's parameters that goes to `build`."""
        return {
            k: v
            for k, v in params.items()
            if k in self.own or (self.takes_any and k not in DEFAULTS)
        }

    def settings(self, params: Params, network: Network | None = None) -> dict[str, Any]:
        """The engine's parameters for a trial. A stateful `network` decides its own batch size."""
        size = network and network.stateful_batch_size
        return settings_of(params, self.own) | ({"batch_size": size} if size else {})

    def build(self, data: Data, arguments: Params, seed: int) -> keras.Model:
        """The model that `build` makes of `data` and `arguments`, from the random `seed`."""
        drew = self._draws
        backend.set_seed(seed, restart=drew)
        with backend.keeping_kernels():
            keras.backend.clear_session(free_memory=False)  # so that layers' names start again
            keras.utils.set_random_seed(seed)
        try:
            with backend.building(), backend.noting_draws() as draws:
                keras.config.set_dtype_policy(self._policy)
                model = self._build(data, **arguments)
        finally:
            keras.config.set_dtype_policy(self._policy)
        self._draws = bool(draws)
        if self._draws and not drew:
            return self.build(data, arguments, seed)  # again, from a restarted generator
        if _is_chosen(getattr(model, "optimizer", None)):
            raise RefusedError(
                "build compiles the model with an optimizer, but the engine trains with its own. "
                "Call compile(loss=...) without one, and set `optimizer` and `lr` under `params`. "
                "To keep yours, train in a `function` with sweep.keras.fit.",
                ("model",),
            )
        check_trainable(model)
        return model


def _is_chosen(optimizer: Any) -> bool:
    """Whether a compiled model's `optimizer` differs from both Keras's default and the engine's.

    Keras keeps no record of what `compile` was given. So "rmsprop", or an RMSprop with default
    settings, cannot be told from no optimizer at all, nor such an Adam from the name "adam".
    """
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):  # added under mixed_float16
        optimizer = optimizer.inner_optimizer
    if optimizer is None:
        return False
    defaults = _default_optimizers()
    return type(optimizer) not in defaults or _settings(optimizer) != defaults[type(optimizer)]


@cache
def _default_optimizers() -> dict[type, dict[str, Any]]:
    """The settings that a bare `compile()` gives, and those of the engine's default, by class."""
    optimizers = map(keras.optimizers.get, ("rmsprop", DEFAULTS["optimizer"]))
    return {type(optimizer): _settings(optimizer) for optimizer in optimizers}


def _settings(optimizer: keras.optimizers.Optimizer) -> dict[str, Any]:
    return {key: value for key, value in optimizer.get_config().items() if key != "name"}

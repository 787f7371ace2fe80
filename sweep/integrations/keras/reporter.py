"""The callback that joins a Keras run to its trial: it reports, saves, restores and stops."""

import io
import math
import pickle
import random
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import keras
import numpy as np

from sweep.engine.adapted import has_constants
from sweep.engine.probing import made_up_inputs
from sweep.engine.variables import numbered, restore, values_of, weight_variables, within
from sweep.errors import SweepError
from sweep.integrations.keras.state import (
    architecture_of,
    optimizers_of,
    restore_model,
    save_model,
    variables_of,
)
from sweep.internals.keras import finalize_averages, global_seed_generator
from sweep.store.weights import Arrays
from sweep.worker.trial import Trial

_STATE, _OUTSIDE = "fit/state", "fit/outside/"
_DATA_LIBRARIES = ("builtins", "collections", "datetime", "numpy", "random", "tensorflow")


class Reporter(keras.callbacks.Callback):
    """Reports the epochs of `model` to `trial`, and saves and restores its checkpoints. It comes
    after `callbacks`, so that it sees what they log and decide, and saves their state.
    """

    # Whichever loop runs sets those of these that it knows.
    written: Callable[[], list[Any]] | None = None  # gives the variables that a step changes
    inputs: Any = None  # of one batch
    input_form: Any = None  # as `describe_inputs` gives it

    def __init__(self, trial: Trial, model: keras.Model, callbacks: list[Any]) -> None:
        super().__init__()
        self._trial, self._callbacks = trial, _by_kind(callbacks)
        self._compiled_rates = _learning_rates(model)
        self._initial: dict[tuple[str, str], bytes] = {}
        self.set_model(model)
        self._swaps = [c for c in callbacks if isinstance(c, keras.callbacks.SwapEMAWeights)]
        self._scored: Arrays | None = None
        self._written: list[Any] | None = None

    def restore_constants(self) -> None:
        """Restores vocabularies and statistics, which must be done before a step is traced."""
        with suppress(SweepError):  # a model that is not yet built is restored when it is
            if self._trial.checkpoint and has_constants(self.model):
                restore_model(self.model, self._trial.checkpoint)

    def on_train_begin(self, logs: Any = None) -> None:
        for swap in self._swaps:
            # After its last epoch it would drop the weights that a raised budget goes on from.
            swap.set_params(swap.params | {"epochs": math.inf})
        # Only what training changes is state. The rest is settings, which this attempt gave anew.
        self._initial = self._attributes()
        if self._trial.checkpoint:
            self._restore(self._trial.checkpoint)
            self._finalize(self._trial.epoch)

    def on_test_begin(self, logs: Any = None) -> None:
        if self._swaps or not all(map(_is_stock, self._callbacks.values())):
            # A callback may put other weights in their place before the epoch is saved.
            named = weight_variables(self.model).items()
            # Copies, since PyTorch changes a weight in place.
            self._scored = {name: np.array(w.numpy()) for name, w in named if w.trainable}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        metrics = {name: n for name, value in logs.items() if (n := _as_number(value)) is not None}
        self._trial.report(metrics, self._save, epoch=epoch + 1, last=self.model.stop_training)
        self.model.stop_training, self._scored = self._trial.stopping, None
        self._finalize(epoch + 1)

    def _finalize(self, epochs_done: int) -> None:
        for swap in self._swaps if epochs_done >= self.params["epochs"] else ():
            finalize_averages(swap)

    def first_step(self) -> int:
        """The step at which the present epoch starts, which is above 0 only after a resume."""
        if self._trial.step and self._trial.checkpoint:
            # The callbacks have begun this epoch twice, and may have lowered the rate twice.
            self._restore(self._trial.checkpoint)
        return self._trial.step

    def save_and_continue(self, step: int) -> bool:
        """Saves at this `step` of an epoch if a checkpoint is due, and says whether to go on."""
        self._trial.save_partway(step, self._save)
        return not self._trial.stopping

    def _attributes(self) -> dict[tuple[str, str], bytes]:
        found = {}
        for kind, callback in self._callbacks.items():
            for name, value in vars(callback).items():
                with suppress(pickle.PicklingError, TypeError, AttributeError):
                    _DataPickler(content := io.BytesIO()).dump(value)
                    found[kind, name] = content.getvalue()
        return found

    def _save(self, folder: Path) -> None:
        changed = {k: v for k, v in self._attributes().items() if v != self._initial.get(k)}
        keras_seed = global_seed_generator().state.numpy()
        generators = (random.getstate(), np.random.get_state(), keras_seed)
        state = pickle.dumps((changed, generators, self._compiled_rates))
        extra = values_of(self._outside()) | {_STATE: np.frombuffer(state, np.uint8)}
        if self.inputs is None and self.input_form:
            self.inputs = made_up_inputs(self.model, self.input_form)
        extra |= architecture_of(self.model, self.inputs, self._trial.note)
        save_model(self.model, folder, extra, self._scored)

    def _outside(self) -> dict[str, Any]:
        """The variables that a step changes and the model does not hold, such as those of a global
        optimizer or generator.
        """
        if self._written is None and self.written:
            held = [*variables_of(self.model).values(), global_seed_generator().state]
            known = {id(v.value if isinstance(v, keras.Variable) else v) for v in held}
            self._written = [v for v in self.written() if id(v) not in known]
        return numbered(_OUTSIDE, self._written or ())

    def _restore(self, folder: Path) -> None:
        arrays, outside = restore_model(self.model, folder), self._outside()
        # An optimizer of another kind, as PBT may choose, starts afresh.
        if [a.shape for a in within(_OUTSIDE, arrays).values()] == [
            v.shape for v in outside.values()
        ]:
            restore(outside, arrays, _OUTSIDE)
        changed, generators, compiled_rates = pickle.loads(arrays[_STATE].tobytes())
        for (kind, name), content in changed.items():
            if kind in self._callbacks:
                vars(self._callbacks[kind])[name] = pickle.loads(content)
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        global_seed_generator().state.assign(generators[2])
        # A rate that PBT has changed must outlast the one in the checkpoint.
        for group, rate in self._compiled_rates.items():
            if rate != compiled_rates.get(group):
                optimizers_of(self.model)[group].learning_rate = rate


class _DataPickler(pickle.Pickler):
    """Takes numbers, arrays and containers of them, but no model, open file or user's object."""

    def reducer_override(self, value: Any) -> Any:
        if _is_plain_tensor(value):
            return keras.ops.convert_to_tensor, (keras.ops.convert_to_numpy(value),)
        is_named = isinstance(value, type | FunctionType)
        library = (value if is_named else type(value)).__module__.partition(".")[0]
        # EarlyStopping keeps one of Keras's functions, to compare with.
        is_allowed = library in _DATA_LIBRARIES or (is_named and library == "keras")
        if not is_allowed or hasattr(type(value), "assign") or hasattr(type(value), "element_spec"):
            raise pickle.PicklingError
        return NotImplemented


def _is_plain_tensor(value: Any) -> bool:
    """Whether `value` is a tensor of JAX's or PyTorch's, and not a weight."""
    if keras.backend.backend() == "tensorflow":
        return False
    return keras.ops.is_tensor(value) and type(value).__name__ != "Parameter"


def _by_kind(callbacks: list[Any]) -> dict[str, Any]:
    """The callbacks, under names that stay the same when one of another class is added."""
    kinds = [type(callback).__name__ for callback in callbacks]
    return {f"{kind} {kinds[:i].count(kind) + 1}": callbacks[i] for i, kind in enumerate(kinds)}


def _learning_rates(model: keras.Model) -> dict[str, float]:
    """The rate of each optimizer whose rate is a number and not a schedule."""
    return {
        group: float(optimizer.learning_rate.numpy())
        for group, optimizer in optimizers_of(model).items()
        if isinstance(optimizer.learning_rate, keras.Variable)
    }


def _is_stock(callback: Any) -> bool:
    is_keras = type(callback).__module__.startswith("keras.")
    return is_keras and not isinstance(callback, keras.callbacks.LambdaCallback)


def _as_number(value: Any) -> float | None:
    """A logged number, or the mean of one for each class, as F1Score gives. Else it is None."""
    if hasattr(value, "__float__") and np.ndim(value) <= 1:
        with suppress(TypeError, ValueError):
            return float(np.asarray(value).mean(dtype=np.float64))
    return None

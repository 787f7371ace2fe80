"""The callback that joins a Keras run to its trial: it reports, saves, restores and stops."""

import io
import pickle
import random
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import keras
import numpy as np

from sweep.integrations.keras.state import optimizers_of, restore_model, save_model
from sweep.internals.keras import global_seed_generator
from sweep.worker.trial import Trial

_STATE = "fit/state"
_DATA_LIBRARIES = ("builtins", "collections", "datetime", "numpy", "random", "tensorflow")


class Reporter(keras.callbacks.Callback):
    """Reports the epochs of `model` to `trial`, and saves and restores its checkpoints. It comes
    after `callbacks`, so that it sees what they log and decide, and saves their state.
    """

    def __init__(self, trial: Trial, model: keras.Model, callbacks: list[Any]) -> None:
        super().__init__()
        self._trial, self._callbacks = trial, _by_kind(callbacks)
        self._compiled_rates = _learning_rates(model)
        self._initial: dict[tuple[str, str], bytes] = {}

    def on_train_begin(self, logs: Any = None) -> None:
        # Only what training changes is state. The rest is settings, which this attempt gave anew.
        self._initial = self._attributes()
        if self._trial.checkpoint:
            self._restore(self._trial.checkpoint)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        metrics = {name: value for name, value in logs.items() if _is_number(value)}
        self._trial.report(metrics, self._save, epoch=epoch + 1, last=self.model.stop_training)
        self.model.stop_training = self._trial.stopping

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
        save_model(self.model, folder, {_STATE: np.frombuffer(state, np.uint8)})

    def _restore(self, folder: Path) -> None:
        state = restore_model(self.model, folder)[_STATE].tobytes()
        changed, generators, compiled_rates = pickle.loads(state)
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
        is_named = isinstance(value, type | FunctionType)
        library = (value if is_named else type(value)).__module__.partition(".")[0]
        # EarlyStopping keeps one of Keras's functions, to compare with.
        is_allowed = library in _DATA_LIBRARIES or (is_named and library == "keras")
        if not is_allowed or hasattr(type(value), "assign") or hasattr(type(value), "element_spec"):
            raise pickle.PicklingError
        return NotImplemented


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


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and np.ndim(value) == 0 and not isinstance(value, str)

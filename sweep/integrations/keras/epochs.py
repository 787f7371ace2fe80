"""`model.fit`'s epochs on the engine's loop: its callback calls, less those for each batch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from sweep.engine.backends.tensorflow.convolutions import as_own_graph, has_max_pooling
from sweep.engine.backends.tensorflow.loop import Loop
from sweep.engine.backends.tensorflow.operations import trace
from sweep.integrations.keras.examples import Examples, are_dense_arrays
from sweep.integrations.keras.reporter import Reporter
from sweep.internals.keras import is_profiling, pythonify_logs

_BATCH_HOOKS = [
    f"on_{stage}batch_{moment}" for stage in ("", "train_", "test_") for moment in ("begin", "end")
]
_LOOP_METHODS = ("fit", "evaluate", "make_train_function", "make_test_function")


def can_run_whole_epochs(model: keras.Model, callbacks: list[Any]) -> bool:
    """Whether nothing in the model or its callbacks needs Keras's own loop over batches."""
    return (
        keras.backend.backend() == "tensorflow"
        and not (model.run_eagerly or tf.config.functions_run_eagerly())
        and model.distribute_strategy is tf.distribute.get_strategy()
        and not tf.distribute.has_strategy()
        and all(_inherits(keras.Model, model, name) for name in _LOOP_METHODS)
        and not any(map(_needs_batches, callbacks))
    )


def _needs_batches(callback: Any) -> bool:
    stock: Any = keras.callbacks.Callback
    # These have hooks for batches, which do nothing unless an option asks for it.
    if isinstance(callback, keras.callbacks.ProgbarLogger):
        stock = keras.callbacks.ProgbarLogger
    elif isinstance(callback, keras.callbacks.ModelCheckpoint) and callback.save_freq == "epoch":
        stock = keras.callbacks.ModelCheckpoint
    elif isinstance(callback, keras.callbacks.TensorBoard) and callback.update_freq == "epoch":
        counts_steps = is_profiling(callback) or callback.write_steps_per_second
        stock = stock if counts_steps else keras.callbacks.TensorBoard
    return not all(_inherits(stock, callback, name) for name in _BATCH_HOOKS)


def _inherits(owner: type, instance: Any, method: str) -> bool:
    return getattr(getattr(instance, method), "__func__", None) is getattr(owner, method)


class _Pass:
    """`train_step` or `test_step`, over an epoch's batches. Tracing it builds the model."""

    def __init__(self, model: keras.Model, step: Callable[[Any], Any], examples: Examples) -> None:
        self._model, self._batches = model, examples.batches
        spec = examples.batch_spec
        traced = trace(step, spec, xla=model.jit_compile)
        outputs = traced.structured_outputs
        # Keras gives an epoch its last step's logs only if they are not simply the metrics.
        self._has_own_logs = set(outputs) != set(model.get_metrics_result())
        logs = tf.nest.map_structure(tf.type_spec_from_value, outputs) if self._has_own_logs else {}
        self._logs = tf.nest.map_structure(_zeros, logs)

        if has_max_pooling(traced.graph):
            traced = as_own_graph(traced)

        def take_step(state: Any, batch: Any, *_: Any) -> Any:
            batch = tf.nest.map_structure(lambda t, s: tf.ensure_shape(t, s.shape), batch, spec)
            outputs = traced(batch)
            return outputs if self._has_own_logs else state

        # Not `inline`: that executor never returns from a graph that calls a function.
        self._loop = Loop(take_step, self._batches, logs)

    def run(self, epoch: int = 0, step: int = 0) -> Iterator[int]:
        """Runs the rest of an epoch, and yields the steps done at each pause within it."""
        for pause in self._loop.run(self._batches, epoch, step, self._logs):
            self._logs = pause.state
            if not pause.is_last:
                yield pause.steps

    def logs(self) -> dict[str, Any]:
        return dict(self._logs if self._has_own_logs else self._model.get_metrics_result())


def _zeros(spec: tf.TensorSpec) -> tf.Tensor:
    return tf.zeros([size or 0 for size in spec.shape] if spec.shape.rank else (), spec.dtype)


def _validation(
    model: keras.Model, options: dict[str, Any], callbacks: keras.callbacks.CallbackList
) -> Callable[[], dict[str, Any]]:
    data = keras.utils.unpack_x_y_sample_weight(options["validation_data"])
    batch_size, steps = options["validation_batch_size"], options["validation_steps"]
    if steps or not are_dense_arrays(data):
        x, y, weights = data
        return partial(
            model.evaluate, x, y, batch_size, 0, weights, steps, callbacks, return_dict=True
        )
    testing = _Pass(model, model.test_step, Examples(data, batch_size))

    def evaluate() -> dict[str, Any]:
        callbacks.on_test_begin()
        model.reset_metrics()
        for _ in testing.run():
            pass
        callbacks.on_test_end(logs := pythonify_logs(testing.logs()))
        return logs

    return evaluate


def _is_due(epoch: int, when: int | list[int]) -> bool:
    return epoch % when == 0 if isinstance(when, int) else epoch in when


def run_whole_epochs(
    model: keras.Model, examples: Examples, reporter: Reporter, options: dict[str, Any]
) -> None:
    """Trains `model` on `examples` as `model.fit` would. `options` are that method's arguments, and
    `reporter` is the last of their callbacks.
    """
    training = _Pass(model, model.train_step, examples)
    callbacks = keras.callbacks.CallbackList(
        options["callbacks"],
        add_progbar=options["verbose"] != 0,
        verbose=options["verbose"],
        epochs=options["epochs"],
        steps=examples.steps,
        model=model,
    )
    validate = options["validation_data"] is not None and _validation(model, options, callbacks)
    model.stop_training, logs = False, None
    callbacks.on_train_begin()
    for epoch in range(options["initial_epoch"], options["epochs"]):
        model.reset_metrics()
        callbacks.on_epoch_begin(epoch)
        if not all(map(reporter.save_and_continue, training.run(epoch, reporter.first_step()))):
            break
        logs = training.logs()
        if validate and _is_due(epoch + 1, options["validation_freq"]):
            logs |= {f"val_{name}": value for name, value in validate().items()}
        callbacks.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    if isinstance(model.optimizer, keras.Optimizer):
        model.optimizer.finalize_variable_values(model.trainable_weights)
    callbacks.on_train_end(logs)

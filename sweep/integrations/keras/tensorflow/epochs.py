"""`model.fit`'s epochs on the engine's loop: its callback calls, less those for each batch."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from sweep.engine.backends.tensorflow.convolutions import as_own_graph, has_max_pooling
from sweep.engine.backends.tensorflow.loop import Loop
from sweep.engine.backends.tensorflow.operations import trace
from sweep.engine.probing import cause_of
from sweep.integrations.keras.examples import are_dense_arrays
from sweep.integrations.keras.reporter import Reporter
from sweep.integrations.keras.tensorflow.checking import (
    Mismatch,
    check_reversible,
    compare,
    nodes_of,
)
from sweep.integrations.keras.tensorflow.examples import TensorExamples
from sweep.internals.keras import is_profiling, pythonify_logs
from sweep.internals.tensorflow import restart_draws, written_variables
from sweep.worker.trial import Trial

_BATCH_HOOKS = [
    f"on_{stage}batch_{moment}" for stage in ("", "train_", "test_") for moment in ("begin", "end")
]
_LOOP_METHODS = ("fit", "evaluate", "make_train_function", "make_test_function")

_sound_steps: set[Any] = set()  # the operations of each step that has matched Keras's


def _can_run_whole_epochs(model: keras.Model, callbacks: list[Any]) -> bool:
    """Whether nothing in the model or its callbacks needs Keras's own loop over batches."""
    return (
        not (model.run_eagerly or tf.config.functions_run_eagerly())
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
    """A `stage`, which is "train" or "test", over an epoch's batches. Making one builds the model,
    and raises Mismatch unless it is sure to do as Keras's own loop would.
    """

    def __init__(self, model: keras.Model, stage: str, examples: TensorExamples) -> None:
        self._model, self._stage, self._examples = model, stage, examples
        try:
            self._trace()
            self._check()
        except Mismatch:
            raise
        except Exception as error:
            raise Mismatch(f"its {stage}_step failed in it: {cause_of(error)}") from error

    def _trace(self) -> None:
        model, spec = self._model, self._examples.batch_spec
        traced = trace(getattr(model, f"{self._stage}_step"), spec, xla=model.jit_compile)
        self.graph = traced.graph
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
        self._loop = Loop(take_step, self._examples.batches, logs)

    def _check(self) -> None:
        nodes, model = nodes_of(self.graph), self._model
        check_reversible(operations := tuple(node.op for node in nodes))
        # Steps with the same operations differ only in their numbers, as most of a sweep's do.
        sizes = [spec.shape[0] is None for spec in tf.nest.flatten(self._examples.batch_spec)]
        form = (operations, *sizes, model.jit_compile, self._has_own_logs)
        if form not in _sound_steps:
            compare(self._first_step, self._keras_step, model, written_variables(self.graph))
            _sound_steps.add(form)
        if any("seed2" in node.attr for node in nodes):  # as tf.random.normal and its like have
            restart_draws()  # so that the noise is the same whether or not a step was tried

    def _first_step(self) -> dict[str, Any]:
        self._logs = next(self._loop.run(self._examples.batches, 0, 0, self._logs)).state
        return self.logs()

    def _keras_step(self) -> dict[str, Any]:
        model, name = self._model, f"{self._stage}_function"
        batch, before = self._examples.batch(0, 0), getattr(model, name)
        try:
            getattr(model, f"make_{name}")(force=True)
            logs = getattr(model, name)(itertools.repeat(batch, 1))
        finally:
            setattr(model, name, before)
        return logs if self._has_own_logs else model.get_metrics_result()

    def run(self, epoch: int = 0, step: int = 0) -> Iterator[int]:
        """Runs the rest of an epoch, and yields the steps done at each pause within it."""
        for pause in self._loop.run(self._examples.batches, epoch, step, self._logs):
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
    testing = _Pass(model, "test", TensorExamples(data, batch_size))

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
    trial: Trial,
    model: keras.Model,
    examples: TensorExamples,
    reporter: Reporter,
    options: dict[str, Any],
) -> bool:
    """Trains `model` on `examples` as `model.fit` would, or else returns False and trains nothing.
    `options` are that method's arguments, and `reporter` is the last of their callbacks.
    """
    if not _can_run_whole_epochs(model, options["callbacks"]):
        return False
    try:
        _run(model, examples, reporter, options)
    except Mismatch as reason:  # which is raised before training begins
        trial.log(f"This model trains in Keras's own loop, not the compiled one: {reason}")
        return False
    return True


def _run(
    model: keras.Model, examples: TensorExamples, reporter: Reporter, options: dict[str, Any]
) -> None:
    training = _Pass(model, "train", examples)
    reporter.written = partial(written_variables, training.graph)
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

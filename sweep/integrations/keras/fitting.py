"""Chooses how a call to `fit` runs: on the engine's loop where it can, or else in Keras's own."""

import inspect
import sys
from contextlib import suppress
from typing import Any

import keras

from sweep.engine.probing import describe_inputs
from sweep.errors import RefusedError
from sweep.integrations.frameworks import calls
from sweep.integrations.keras.examples import Examples, are_dense_arrays
from sweep.integrations.keras.reporter import Reporter
from sweep.internals.keras import overridden, train_validation_split
from sweep.worker.trial import Trial

if _ON_TENSORFLOW := keras.backend.backend() == "tensorflow":
    from sweep.integrations.keras.tensorflow.epochs import run_whole_epochs
    from sweep.integrations.keras.tensorflow.examples import TensorExamples
    from sweep.integrations.keras.tensorflow.graphs import reseed, watch_graph

_DATA = ("x", "y", "sample_weight")
_ONE_NODE = (
    "Keras 3's own `fit` fails under MultiWorkerMirroredStrategy, and does not use parameter "
    "servers. Write the loop with strategy.run and trial.report, or give one worker `gpus: 2` and "
    "a MirroredStrategy."
)
_FIT = inspect.signature(keras.Model.fit)


def fit(trial: Trial, model: keras.Model, *args: Any, **kwargs: Any) -> keras.callbacks.History:
    """`model.fit(*args, **kwargs)`, which also reports each epoch, saves, resumes and stops.

    `epochs` comes from the sweep file. The History covers earlier attempts too.
    """
    calls.begin(trial, "sweep.keras.fit", _ONE_NODE)
    options = _options(trial, model, args, kwargs)
    if not model.compiled:
        raise ValueError("call model.compile() before sweep.keras.fit")
    callbacks = _callbacks(trial, options["callbacks"])
    reporter = Reporter(trial, model, callbacks)
    options["callbacks"] = [*callbacks, reporter]

    if trial.checkpoint:
        if _ON_TENSORFLOW:
            reseed(trial)
        reporter.restore_constants()

    data = [options[name] for name in _DATA]
    if are_dense_arrays(data) and options["shuffle"] != "batch":
        if options["validation_split"] and options["validation_data"] is None:
            split = train_validation_split(tuple(data), options["validation_split"])
            data, options["validation_data"] = split
        seed = trial.seed if options["shuffle"] else None
        examples: Any = (TensorExamples if _ON_TENSORFLOW else Examples)(
            data, options["batch_size"], seed, options["steps_per_epoch"], options["class_weight"]
        )
        reporter.inputs = keras.utils.unpack_x_y_sample_weight(examples.batch(0, 0))[0]
        if _ON_TENSORFLOW and run_whole_epochs(trial, model, examples, reporter, options):
            return model.history
        options = _with_dataset(examples, options)
    _run_in_keras(trial, model, reporter, options)
    return model.history


def _options(trial: Trial, model: keras.Model, args: Any, kwargs: Any) -> dict[str, Any]:
    """Every argument of `model.fit` by name, as this attempt needs it."""
    bound = _FIT.bind(model, *args, **kwargs)
    epochs = bound.arguments.setdefault("epochs", trial.budget)
    if epochs is None:
        raise RefusedError("sweep.keras.fit needs a budget. Add `epochs: 10`, say.", ())
    if trial.budget not in (None, epochs):
        raise RefusedError(
            f"this is {trial.budget}, but the trainer calls fit(epochs={epochs}). "
            "Leave `epochs` out of the call.",
            ("epochs",),
        )
    bound.apply_defaults()
    options = {name: value for name, value in bound.arguments.items() if name != "self"}
    options["validation_batch_size"] = options["validation_batch_size"] or options["batch_size"]
    first = max(options["initial_epoch"], trial.epoch)
    options["initial_epoch"] = epochs if trial.stopping else first
    if options["verbose"] == "auto" and not sys.stdout.isatty():
        options["verbose"] = 2  # a log has no use for a moving bar
    return options


def _callbacks(trial: Trial, given: Any) -> list[Any]:
    given = given.callbacks if isinstance(given, keras.callbacks.CallbackList) else given
    callbacks = []
    for callback in keras.tree.flatten(given or []):
        if isinstance(callback, keras.callbacks.BackupAndRestore):
            # It would hand this trial the weights of whichever trial last wrote to its folder.
            trial.log("BackupAndRestore is left out: the trial's own checkpoints do its work.")
            continue
        if isinstance(callback, keras.callbacks.CSVLogger) and trial.epoch:
            callback.append = True
        callbacks.append(callback)
    if not any(isinstance(callback, keras.callbacks.History) for callback in callbacks):
        callbacks.append(keras.callbacks.History())
    return callbacks


def _with_dataset(examples: Examples, options: dict[str, Any]) -> dict[str, Any]:
    """`options` with the arrays as a data set, since Keras's own shuffle cannot be resumed."""
    epochs = [options["initial_epoch"]]
    counter = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: epochs.append(epoch))
    absorbed = dict.fromkeys((*_DATA, "class_weight", "batch_size", "steps_per_epoch"))
    return (options | absorbed) | {
        "x": examples.as_dataset(lambda: epochs[-1]),
        "shuffle": False,
        "validation_split": 0.0,
        "callbacks": [counter, *options["callbacks"]],
    }


def _run_in_keras(
    trial: Trial, model: keras.Model, reporter: Reporter, options: dict[str, Any]
) -> None:
    step = model.train_step

    def observed(*arguments: Any) -> Any:
        if _ON_TENSORFLOW:
            watch_graph(reporter)
        if reporter.inputs is None:
            with suppress(ValueError):  # a step of the user's own may take any structure
                x = keras.utils.unpack_x_y_sample_weight(arguments[-1])[0]  # after JAX's state
                reporter.input_form = describe_inputs(x)
        return step(*arguments)

    model.train_function = None  # so that Keras traces `observed`
    with overridden([model], "train_step", lambda _: observed):
        model.make_train_function()
    if trial.checkpoint:
        # Layers and optimizers make their variables in a first step. The checkpoint undoes it.
        taken = {name: options[name] for name in (*_DATA, "class_weight", "shuffle")}
        model.fit(**taken, batch_size=options["batch_size"] or 32, steps_per_epoch=1, verbose=0)
    model.fit(**options)

"""The peer of gpu.py, as a whole program: gpu_peer.py COMPILATION_CACHE STUDY_AS_JSON.

Optuna runs Keras `fit` on JAX in several processes that share the GPU. Each decodes the data once,
takes up to 50 steps in a call, validates in one batch, and saves a checkpoint every epoch.
"""

import functools
import importlib
import inspect
import json
import os
import sys
from pathlib import Path

import peers


@functools.cache
def data_of(source):
    from sweep.data.loading import load_data

    return load_data(json.loads(source), Path.cwd(), 0)


def compiled(name, data, params):
    """The built-in network of that name, with its own loss and metrics if it has any."""
    import keras

    build = importlib.import_module(f"sweep.models.{name}").build
    own = inspect.signature(build).parameters
    model = build(data, **{key: value for key, value in params.items() if key in own})
    optimizer = {
        "adam": keras.optimizers.Adam,
        "rmsprop": keras.optimizers.RMSprop,
        "momentum": functools.partial(keras.optimizers.SGD, momentum=0.9),
    }[params.get("optimizer", "adam")]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    stated = (
        model._compile_config.config if model.compiled else {"loss": loss, "metrics": ["accuracy"]}
    )
    whole_batches = len(keras.tree.flatten(data.train)[0]) // params["batch_size"]
    model.compile(
        optimizer(params["lr"], global_clipnorm=params.get("clip_norm")),
        **{key: stated.get(key) for key in ("loss", "loss_weights", "metrics")},
        steps_per_execution=min(50, whole_batches),
    )
    return model


def objective(study, trial):
    import keras

    params, data = peers.suggest(trial, study["params"]), data_of(json.dumps(study["data"]))
    model = compiled(study["model"], data, params)
    targets = getattr(model, "targets", lambda x, y: y)
    file = f"trial-{trial.number}.weights.h5"
    history = model.fit(
        data.train[0],
        targets(*data.train),
        batch_size=params["batch_size"],
        epochs=study["epochs"],
        validation_data=(data.validation[0], targets(*data.validation)),
        validation_batch_size=len(keras.tree.flatten(data.validation)[0]),
        callbacks=[keras.callbacks.ModelCheckpoint(file, save_weights_only=True)],
        verbose=0,
    ).history
    return (
        max(history[study["maximize"]]) if "maximize" in study else min(history[study["minimize"]])
    )


if __name__ == "__main__":
    os.environ.update(
        KERAS_BACKEND="jax",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",  # or the first process would take the whole GPU
        JAX_COMPILATION_CACHE_DIR=sys.argv[1],
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES="-1",
    )
    # As a module that workers import, so that its data lasts from one trial to the next.
    import gpu_peer

    keys = json.loads(sys.argv[2])
    best = peers.optuna_on_joblib(functools.partial(gpu_peer.objective, keys), keys)
    Path("best.json").write_text(json.dumps(best))

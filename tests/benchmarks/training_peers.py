"""The peers of training.py, each a whole program: training_peers.py PEER STUDY_AS_JSON.

All validate and save a checkpoint every epoch, decode the data once a worker, and use one thread a
worker. `fit` runs a whole epoch in one call (`steps_per_execution`) and validates in one batch.
XLA is left off, since it made `fit` slower on the dense networks.
"""

import functools
import importlib
import json
import math
import os
import sys
import tempfile
from pathlib import Path

import peers
from workloads import WORKERS


@functools.cache
def data(source):
    """The training and validation tensors of a built-in data set, or of a CSV file."""
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as the engine does
    import tensorflow as tf

    if source.endswith(".csv"):
        parts = read_table(source)
    else:
        parts = importlib.import_module(f"sweep.models.datasets.{source}").load()
    return [
        (tf.constant(x), tf.constant(y, tf.int32)) for x, y in (parts["train"], parts["validation"])
    ]


def read_table(path):
    """In the shares that sweep uses: 70% to train on, and 15% to validate."""
    import pandas as pd

    table = pd.read_csv(path, engine="pyarrow").sample(frac=1, random_state=0)
    y = (table.pop("label") == "yes").to_numpy()
    x = pd.get_dummies(table).to_numpy("float32")
    train, validation = slice(int(0.7 * len(y))), slice(int(0.85 * len(y)), None)
    x = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
    return {"train": (x[train], y[train]), "validation": (x[validation], y[validation])}


def network(name, params, input_shape=(28, 28, 1), classes=10):
    """The built-in of that name, with `l2` as Keras users write it."""
    import keras
    from keras import layers

    penalty = {"kernel_regularizer": keras.regularizers.L2(params["l2"])} if "l2" in params else {}

    def dropout():
        return [layers.Dropout(params["dropout"])] if params.get("dropout") else []

    body = []
    if name == "cnn":
        for index in (1, 2):
            convolution = layers.Conv2D(params["filters"] * index, 3, padding="same", **penalty)
            body += [convolution, layers.MaxPooling2D(), layers.ReLU()]
        body += [layers.Flatten(), *dropout()]
        hidden = [params.get("units", 128)]
    else:
        body.append(layers.Flatten())
        hidden = params.get("layers", [params.get("width", 128)] * params.get("depth", 1))
    for units in [] if name == "logreg" else hidden if isinstance(hidden, list) else [hidden]:
        body += [layers.Dense(units, "relu", **penalty), *dropout()]
    start = "zeros" if name == "logreg" else "glorot_uniform"
    output = layers.Dense(classes, kernel_initializer=start, **penalty)
    return keras.Sequential([keras.Input(input_shape), *body, output])


def keras_fit(study, params, after_epoch):
    """The validation accuracy of each epoch. `after_epoch` may say to stop."""
    source = study["data"]
    (x, y), validation = data(source if isinstance(source, str) else source["path"])
    import keras

    model = network(study["model"], params, x.shape[1:], int(y.numpy().max()) + 1)
    optimizer = keras.optimizers.Adam(params["lr"])
    if params.get("optimizer", "adam") != "adam":
        optimizer = keras.optimizers.SGD(params["lr"], params.get("momentum", 0.0))
    model.compile(
        optimizer,
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=math.ceil(len(y) / params["batch_size"]),
    )

    def on_epoch_end(epoch, logs):
        model.stop_training = bool(after_epoch(model, epoch + 1, logs))

    history = model.fit(
        x,
        y,
        batch_size=params["batch_size"],
        epochs=study["epochs"],
        validation_data=validation,
        validation_batch_size=len(validation[1]),
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=on_epoch_end)],
        verbose=0,
    )
    return history.history["val_accuracy"]


@functools.cache
def compiled_logreg(batch_size):
    """Softmax regression by hand, traced once a worker and reused by every trial."""
    (x, y), (val_x, val_y) = data("fashion_mnist")
    import tensorflow as tf

    x, val_x = tf.reshape(x, [-1, 784]), tf.reshape(val_x, [-1, 784])
    cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits

    @tf.function
    def epoch(w, b, lr, l2):
        order = tf.reshape(tf.random.shuffle(tf.range(len(y))), [-1, batch_size])
        for step in tf.range(order.shape[0]):
            rows = order[step]
            with tf.GradientTape() as tape:
                tape.watch([w, b])
                logits = tf.gather(x, rows) @ w + b
                loss = tf.reduce_mean(cross_entropy(tf.gather(y, rows), logits))
                loss += l2 * tf.reduce_sum(w * w)
            dw, db = tape.gradient(loss, [w, b])
            w, b = w - lr * dw, b - lr * db
        right = tf.argmax(val_x @ w + b, 1, tf.int32) == val_y
        return w, b, tf.reduce_mean(tf.cast(right, tf.float32))

    return epoch


def optuna_fit(study, trial):
    folder = Path(f"trial-{trial.number}")
    folder.mkdir()

    def after_epoch(model, epoch, logs):
        model.save_weights(folder / f"{epoch}.weights.h5")
        if "scheduler" in study:
            trial.report(logs["val_accuracy"], epoch)
            return trial.should_prune()

    return max(keras_fit(study, peers.suggest(trial, study["params"]), after_epoch))


def optuna_loop(study, trial):
    params = peers.suggest(trial, study["params"])
    epoch = compiled_logreg(params["batch_size"])
    import numpy as np
    import tensorflow as tf

    folder = Path(f"trial-{trial.number}")
    folder.mkdir()
    w, b, scores = tf.zeros([784, 10]), tf.zeros([10]), []
    for number in range(study["epochs"]):
        w, b, accuracy = epoch(w, b, tf.constant(params["lr"]), tf.constant(params["l2"]))
        np.savez(folder / f"{number}.npz", w=w.numpy(), b=b.numpy())
        scores.append(float(accuracy))
    return max(scores)


def ray_trainable(study, config):
    from ray import tune

    def report(model, _, logs):
        with tempfile.TemporaryDirectory() as folder:
            model.save_weights(f"{folder}/model.weights.h5")
            tune.report(dict(logs), checkpoint=tune.Checkpoint.from_directory(folder))

    keras_fit(study, config, report)


def run_ray(study):
    from ray import tune

    peers.start_ray(WORKERS)
    space = {
        name: tune.loguniform(*entry["float"]) if isinstance(entry, dict) else entry
        for name, entry in study["params"].items()
    }
    results = tune.Tuner(
        functools.partial(ray_trainable, study),
        param_space=space,
        tune_config=tune.TuneConfig(num_samples=study["trials"], reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(Path.cwd()), verbose=0),
    ).fit()
    assert not results.errors
    accuracies = [value for result in results for value in result.metrics_dataframe["val_accuracy"]]
    return max(accuracies), len(accuracies)


def main(peer, text):
    """Writes the best accuracy, and the number of epochs trained."""
    study = json.loads(text)
    if peer == "ray":
        outcome = run_ray(study)
    else:
        objective = functools.partial({"optuna": optuna_fit, "loop": optuna_loop}[peer], study)
        outcome = peers.optuna_on_joblib(objective, study), len([*Path().glob("trial-*/*")])
    Path("outcome.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    # As a module that workers import, so that its caches last from one trial to the next.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    import training_peers

    training_peers.main(*sys.argv[1:])

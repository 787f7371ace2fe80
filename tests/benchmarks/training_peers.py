"""The peers of training.py, each a whole program: training_peers.py PEER WORKLOAD.

All validate and save a checkpoint every epoch, decode the data once a worker, and use one thread a
worker. `fit` runs a whole epoch in one call (`steps_per_execution`) and validates in one batch.
XLA is left off, since it made `fit` slower on the dense networks.
"""

import functools
import os
import sys
import tempfile
from pathlib import Path

import peers

WORKERS = 2
BATCH = 100
WORKLOADS = {
    "logreg": {"trials": 256, "epochs": 5, "optimizer": "sgd", "lr": [1e-3, 1.0]},
    "mlp": {"trials": 32, "epochs": 5, "optimizer": "adam", "lr": [1e-4, 1e-2]},
    "cnn": {"trials": 4, "epochs": 2, "optimizer": "adam", "lr": [1e-4, 1e-2]},
}
L2 = [1e-6, 1e-2]
CNN = {"filters": 8, "units": 32}


@functools.cache
def data():
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as the engine does
    import tensorflow as tf

    from sweep.models.datasets import fashion_mnist

    parts = fashion_mnist.load()
    return [
        (tf.constant(x), tf.constant(y, tf.int32)) for x, y in (parts["train"], parts["validation"])
    ]


def network(workload, l2):
    import keras
    from keras import layers

    penalty = {"kernel_regularizer": keras.regularizers.L2(l2)}
    body = []
    for index in (1, 2) if workload == "cnn" else ():
        convolution = layers.Conv2D(CNN["filters"] * index, 3, padding="same", **penalty)
        body += [convolution, layers.MaxPooling2D(), layers.ReLU()]
    body.append(layers.Flatten())
    if workload != "logreg":
        body.append(layers.Dense(128 if workload == "mlp" else CNN["units"], "relu", **penalty))
    start = "zeros" if workload == "logreg" else "glorot_uniform"
    output = layers.Dense(10, kernel_initializer=start, **penalty)
    return keras.Sequential([keras.Input((28, 28, 1)), *body, output])


def keras_fit(workload, lr, l2, after_epoch):
    (x, y), validation = data()
    import keras

    work = WORKLOADS[workload]
    model = network(workload, l2)
    model.compile(
        keras.optimizers.get({"class_name": work["optimizer"], "config": {"learning_rate": lr}}),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=len(y) // BATCH,
    )
    callback = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: after_epoch(model, epoch, logs)
    )
    history = model.fit(
        x,
        y,
        batch_size=BATCH,
        epochs=work["epochs"],
        validation_data=validation,
        validation_batch_size=len(validation[1]),
        callbacks=[callback],
        verbose=0,
    )
    return max(history.history["val_accuracy"])


@functools.cache
def compiled_logreg():
    """Softmax regression by hand, traced once a worker and reused by every trial."""
    (x, y), (val_x, val_y) = data()
    import tensorflow as tf

    x, val_x = tf.reshape(x, [-1, 784]), tf.reshape(val_x, [-1, 784])
    cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits

    @tf.function
    def epoch(w, b, lr, l2):
        order = tf.reshape(tf.random.shuffle(tf.range(len(y))), [-1, BATCH])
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


def suggest(trial, workload):
    folder = Path(f"trial-{trial.number}")
    folder.mkdir()
    lr = trial.suggest_float("lr", *WORKLOADS[workload]["lr"], log=True)
    return folder, lr, trial.suggest_float("l2", *L2, log=True)


def optuna_fit(workload, trial):
    folder, lr, l2 = suggest(trial, workload)
    return keras_fit(
        workload, lr, l2, lambda model, n, _: model.save_weights(folder / f"{n}.weights.h5")
    )


def optuna_loop(workload, trial):
    epoch = compiled_logreg()
    import numpy as np
    import tensorflow as tf

    folder, lr, l2 = suggest(trial, workload)
    w, b, scores = tf.zeros([784, 10]), tf.zeros([10]), []
    for number in range(WORKLOADS[workload]["epochs"]):
        w, b, accuracy = epoch(w, b, tf.constant(lr), tf.constant(l2))
        np.savez(folder / f"{number}.npz", w=w.numpy(), b=b.numpy())
        scores.append(float(accuracy))
    return max(scores)


def ray_trainable(config):
    from ray import tune

    def report(model, _, logs):
        with tempfile.TemporaryDirectory() as folder:
            model.save_weights(f"{folder}/model.weights.h5")
            tune.report(dict(logs), checkpoint=tune.Checkpoint.from_directory(folder))

    keras_fit(config["workload"], config["lr"], config["l2"], report)


def run_ray(workload):
    from ray import tune

    peers.start_ray(WORKERS)
    work = WORKLOADS[workload]
    results = tune.Tuner(
        ray_trainable,
        param_space={
            "workload": workload,
            "lr": tune.loguniform(*work["lr"]),
            "l2": tune.loguniform(*L2),
        },
        tune_config=tune.TuneConfig(num_samples=work["trials"], reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(Path.cwd()), verbose=0),
    ).fit()
    assert not results.errors
    return max(result.metrics_dataframe["val_accuracy"].max() for result in results)


def main(peer, workload):
    if peer == "ray":
        best = run_ray(workload)
    else:
        objective = functools.partial({"optuna": optuna_fit, "loop": optuna_loop}[peer], workload)
        best = peers.optuna_on_joblib(objective, WORKLOADS[workload]["trials"], WORKERS, "maximize")
    Path("best.txt").write_text(str(best))


if __name__ == "__main__":
    # As a module that workers import, so that its caches last from one trial to the next.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    import training_peers

    training_peers.main(*sys.argv[1:])

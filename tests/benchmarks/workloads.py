"""The studies of training.py, as sweep files. The peers read the same keys."""

import numpy as np

WORKERS = 2


def log_range(low, high):
    return {"float": [low, high], "log": True}


def study(model, trials, epochs, params, data="fashion_mnist", sampler="random", **keys):
    return {
        "model": model,
        "data": data,
        "maximize": "val_accuracy",
        "sampler": sampler,
        "trials": trials,
        "epochs": epochs,
        "workers": WORKERS,
        "params": params,
        **keys,
    }


SGD = {"batch_size": 100, "optimizer": "sgd", "lr": log_range(1e-3, 1), "l2": log_range(1e-6, 1e-2)}
ADAM = SGD | {"optimizer": "adam", "lr": log_range(1e-4, 1e-2)}
LR = {"lr": log_range(1e-4, 1e-2)}
MOMENTUM = {"float": [0.5, 0.99], "when": {"optimizer": "momentum"}}
# By file name: rows, columns of numbers, and columns of categories.
TABLES = {"wide.csv": (20_000, 1000, 0), "long.csv": (400_000, 14, 6)}

WORKLOADS = {
    "logreg": study("logreg", 256, 5, SGD),
    "mlp": study("mlp", 32, 5, ADAM),
    "cnn": study("cnn", 4, 2, ADAM | {"filters": 8, "units": 32}),
    "wider_cnn": study("cnn", 2, 2, LR | {"batch_size": 64, "filters": 32, "dropout": 0.25}),
    "wide_layers": study("mlp", 8, 3, LR | {"batch_size": 256, "layers": {"value": [512, 256]}}),
    "small_batches": study("mlp", 12, 2, LR | {"batch_size": 16, "layers": 48}),
    "tpe": study("logreg", 64, 4, SGD | {"batch_size": 128}, sampler="tpe"),
    "asha": study("mlp", 54, 9, ADAM | {"batch_size": 200, "layers": 96}, scheduler="asha"),
    "conditional": study(
        "mlp",
        24,
        3,
        {
            "optimizer": ["sgd", "momentum", "adam"],
            "momentum": MOMENTUM,
            "lr": log_range(1e-4, 1e-1),
            "batch_size": [64, 128, 256],
            "layers": [[64], [128], [128, 64]],
        },
        sampler="tpe",
    ),
    "every_shape": study(
        "mlp",
        64,
        20,
        LR
        | {
            "depth": {"int": [1, 3]},
            "width": {"int": [16, 256], "log": True},
            "dropout": {"float": [0, 0.5]},
            "batch_size": [16, 32, 64],
        },
        data="digits",
        sampler="tpe",
    ),
    "wide_table": study(
        "mlp", 24, 5, ADAM | {"layers": 64}, data={"path": "wide.csv", "target": "label"}
    ),
    "long_table": study(
        "mlp",
        16,
        3,
        LR | {"batch_size": 256, "layers": {"value": [64, 32]}},
        data={"path": "long.csv", "target": "label"},
    ),
}


def write_table(path):
    """A table whose label follows, with noise, from its first columns."""
    import pandas as pd

    rows, numbers, categories = TABLES[path.name]
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, numbers)).round(4)).add_prefix("x")
    signal = table.iloc[:, :8].sum(axis=1) + table["x0"] * table["x1"] + random.normal(size=rows)
    columns = {f"c{n}": random.choice(list("abcdefgh"), rows) for n in range(categories)}
    table.assign(**columns, label=np.where(signal > 0, "yes", "no")).to_csv(path, index=False)

"""An ordinary Keras program, with `sweep.keras.fit(trial, model, ...)` for `model.fit(...)`."""

import keras
from sklearn.datasets import load_digits

import sweep

x, y = load_digits(return_X_y=True)


def train(trial):
    params = trial.params
    model = keras.Sequential(
        [
            keras.Input((64,)),
            keras.layers.Rescaling(1 / 16),
            keras.layers.Dense(params["units"], "relu"),
            keras.layers.Dropout(params["dropout"]),
            keras.layers.Dense(10, "softmax"),
        ]
    )
    optimizer = keras.optimizers.Adam(params["lr"])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    callbacks = [
        keras.callbacks.ReduceLROnPlateau(patience=2),
        keras.callbacks.EarlyStopping(patience=5),
    ]
    sweep.keras.fit(trial, model, x, y, validation_split=0.2, callbacks=callbacks)

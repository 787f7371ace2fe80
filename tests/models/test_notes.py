from engine.engine_support import Worker

from sweep.trainers.model import create

SOURCE = """
import keras
import numpy as np

def load():
    part = (np.ones((20, 2)), np.eye(2)[[0] * 18 + [1] * 2])
    return {"train": part, "validation": part, "notes": ["its own."]}

def build(data):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "softmax")])
    model.compile(loss="categorical_crossentropy", metrics=[keras.metrics.AUC(name="own_auc")])
    return model
"""


def test_imbalance_is_not_noted_once_the_objective_allows_for_it(tmp_path):
    (file := tmp_path / "rare.py").write_text(SOURCE)
    keys = {"model": f"{file}:build", "data": f"{file}:load"}
    own, imbalance = create(Worker(tmp_path, **keys).setup).notes
    assert own == "its own." and "imbalanced" in imbalance
    assert create(Worker(tmp_path, maximize="val_own_auc", **keys).setup).notes == (own,)

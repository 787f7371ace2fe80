import keras
import numpy as np
import pytest
from models_support import built_in, shipped, train_and_resume

from sweep import Preparation
from sweep.models import transfer
from sweep.models.datasets import reviews
from sweep.spec.file import read_sweep_file
from sweep.trainers.model import create, describe

SETTINGS = {"lr": 0.01, "batch_size": 50}


def test_the_text_model_sees_phrases_and_predicts_new_rows(tmp_path):
    worker = shipped("text", tmp_path)
    metrics, model = train_and_resume(worker, 2, **SETTINGS)
    assert metrics["val_accuracy"] > 0.87
    preparation = Preparation.load(tmp_path)
    new = {"review": ["The bed was not good.", "The bed was NOT bad!"], "nights": [3, 3]}
    assert preparation.decode(model(preparation.apply(new))).tolist() == ["never", "again"]


@pytest.mark.parametrize("model", ["logreg", "mlp", "wide_deep"])
def test_the_models_for_tables_learn_from_words(tmp_path, model):
    reviews.table().drop(columns="nights").to_csv(tmp_path / "t.csv", index=False)
    data = {"path": str(tmp_path / "t.csv"), "target": "verdict", "text": "review"}
    worker = shipped("text", tmp_path, model=model, data=data, params={"lr": [0.01]})
    worker.train(3, t=SETTINGS)
    assert max(worker.column("t", "val_accuracy")) > 0.6


def test_transfer_trains_only_its_head_and_says_that_its_base_is_random(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    worker = shipped("transfer", tmp_path, params={"blocks": 2})
    assert "random weights" in create(worker.setup).notes[-1]
    first, last = (worker.train(epochs, t={"blocks": 2, **SETTINGS}) for epochs in (1, 3))
    changed = {name.split("/")[-2] for name in first if (first[name] != last[name]).any()}
    assert changed == {"scale", "output"} and worker.history["t"][-1]["val_accuracy"] > 0.5


def test_cached_weights_are_used_and_count_as_an_edit(project, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(project.root))
    project.sweep(model="transfer", data="digits", minimize="val_loss", trials=1, epochs=1)
    file = read_sweep_file(project.root / "s.yaml")
    before = describe(file).fingerprints
    project.write("models/mobilenet_5_0_224_tf_no_top.h5", "")
    assert describe(file).fingerprints != before
    loaded = []
    monkeypatch.setattr(keras.Model, "load_weights", lambda _, path: loaded.append(path))
    model = transfer.build(built_in("digits"), blocks=1)
    assert loaded == [str(project.root / "models/mobilenet_5_0_224_tf_no_top.h5")]
    np.testing.assert_array_equal(model.get_layer("base").get_layer("conv1_bn").moving_variance, 1)

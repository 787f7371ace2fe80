"""Each built-in network learns, resumes bit for bit, and loads from its checkpoint."""

import dataclasses

import numpy as np
import pytest
from models_support import built_in, shipped, train_and_resume
from sklearn.metrics import f1_score

from sweep import InputError
from sweep.models import attributes, autoencoder, sequence, subunit, transcriber, wide_deep
from sweep.models.datasets import white_noise

import tensorflow as tf  # isort: skip (after models_support has set it up)


def test_wide_deep_gains_from_crosses_and_from_depth(tmp_path):
    worker, settings = shipped("wide_deep", tmp_path), {"lr": 0.01, "batch_size": 100}
    metrics, model = train_and_resume(worker, 6, kind="both", crosses=True, dropout=0.1, **settings)
    worker.train(6, linear={"kind": "linear", **settings})
    worker.train(6, crossed={"kind": "linear", "crosses": True, **settings})
    worker.train(6, deep={"kind": "deep", **settings})
    linear, crossed, deep = (worker.history[name][-1] for name in ("linear", "crossed", "deep"))
    x, y = built_in("customers").validation
    assert linear["val_accuracy"] > np.bincount(y).max() / len(y) + 0.1
    assert linear["val_loss"] > crossed["val_loss"] + 0.02 > deep["val_loss"] + 0.08
    assert metrics["val_accuracy"] > 0.78
    assert np.mean(np.argmax(model(x), axis=1) == y) == pytest.approx(metrics["val_accuracy"])


def test_wide_deep_takes_data_that_is_not_a_table():
    data = built_in("digits")
    assert wide_deep.build(data, crosses=True)(data.test[0]).shape == (300, 10)


@pytest.mark.parametrize("params", [{"kind": "dense", "shift": 1, "noise": 0.05}, {"kind": "conv"}])
def test_the_autoencoder_beats_the_mean_image_and_draws_its_reconstructions(tmp_path, params):
    worker = shipped("autoencoder", tmp_path)
    schedule = {"schedule": "staircase", "decay_epochs": 10, "lr": 0.01}
    metrics, model = train_and_resume(worker, 12, l2=1e-5, batch_size=50, **schedule, **params)
    x = built_in("digits").validation[0]
    assert metrics["val_error"] < 0.4 * x.var(axis=0).mean()
    assert (
        metrics["val_loss"]
        > metrics["val_error"]
        == pytest.approx(np.mean((model(x) - x) ** 2), 1e-4)
    )
    assert metrics["learning_rate"] == pytest.approx(0.005)
    png = (worker.setup.paths.trial("t").pictures / "reconstructions.png").read_bytes()
    grid = tf.io.decode_png(png).numpy() / 255
    assert grid.shape == (40, 54, 1)
    np.testing.assert_allclose(grid[1:9, 1:9], x[0], atol=0.01)
    np.testing.assert_allclose(grid[1:9, 9:17], np.clip(model(x[:1])[0], 0, 1), atol=0.01)


@pytest.mark.parametrize("shape", [(28, 28, 1), (7, 9), (6, 6, 3)])
def test_the_autoencoder_fits_any_image(shape):
    x = np.random.default_rng(0).random((5, *shape), np.float32)
    data = dataclasses.replace(built_in("digits"), input_shape=shape, validation=(x, x))
    model = autoencoder.build(data, kind="conv")
    assert model(x).shape == x.shape
    picture = model.pictures(model, data)["reconstructions"]
    assert picture.shape[:2] == (4 * (shape[0] + 2), 3 * (2 * shape[1] + 2))


def test_augmentation_shifts_each_image_on_its_own():
    images = np.zeros((200, 5, 5), np.float32)
    images[:, 2, 2] = 1
    _, rows, columns = np.nonzero(autoencoder.shifted(tf.constant(images), 1, [0, 1]))
    assert len(rows) == 200
    assert set(zip(rows, columns, strict=True)) == {(r, c) for r in (1, 2, 3) for c in (1, 2, 3)}


@pytest.mark.parametrize("trunk", ["mlp", "conv"])
def test_attributes_learns_every_head(tmp_path, trunk):
    worker = shipped("attributes", tmp_path)
    metrics, model = train_and_resume(worker, 3, trunk=trunk, lr=0.005, batch_size=64)
    x, labels = built_in("placed_digits").validation
    assert metrics["val_loss"] == pytest.approx(sum(metrics[f"val_{n}_loss"] for n in labels), 1e-4)
    for name, probabilities in model(x).items():
        accuracy = np.mean(np.argmax(probabilities, axis=1) == labels[name])
        assert metrics[f"val_{name}_accuracy"] == pytest.approx(accuracy)
        assert accuracy > 1 / probabilities.shape[1] + 0.35


def test_attributes_checks_labels_against_heads():
    data = built_in("placed_digits")
    with pytest.raises(InputError, match=r"'rotation' has classes 0 to 2, but train .* label 3"):
        attributes.build(data, heads={"digit": 10, "position": 9, "rotation": 3})
    with pytest.raises(InputError, match="one head"):
        attributes.build(data, heads={"digit": 10})
    data.test[1]["digit"][7] = -1
    with pytest.raises(InputError, match="test example 7 has the label -1"):
        attributes.build(data)


@pytest.mark.parametrize("architecture", ["one_layer", "two_layer", "rich"])
def test_subunit_beats_a_constant_rate(tmp_path, architecture):
    worker = shipped("subunit", tmp_path)
    metrics, model = train_and_resume(worker, 3, architecture=architecture, lr=0.01, batch_size=100)
    x, counts = built_in("white_noise").validation

    def poisson(rates):
        return np.mean(rates - counts * np.log(rates))

    assert metrics["val_poisson"] == pytest.approx(poisson(model(x).numpy()), abs=1e-4)
    assert metrics["val_poisson"] < poisson(counts.mean(axis=0)) - 0.1
    assert worker.weights("t")["pooling/kernel"].min() >= 0


def test_subunit_recovers_the_filter_and_lam_w_holds_the_deviations_down(tmp_path):
    worker, settings = shipped("subunit", tmp_path), {"lr": 0.01, "batch_size": 100}
    tight = worker.train(5, tight={"lam_w": 0.1, **settings})
    free = worker.train(5, free={"lam_w": 0.0, **settings})
    found = tight["shared/kernel"].ravel()
    assert found @ white_noise.true_filter().ravel() / np.linalg.norm(found) > 0.99
    assert tight["deviations/kernel"].std() < free["deviations/kernel"].std() / 3
    assert (worker.setup.paths.trial("tight").pictures / "filters.png").exists()


def test_sequence_reads_strings(tmp_path):
    worker = shipped("sequence", tmp_path)
    metrics, model = train_and_resume(worker, 4, lr=0.015, batch_size=25, clip_norm=5)
    x, strings = built_in("digit_strings").validation
    read = sequence.decode(model(x)).numpy()
    exact = [list(a[a >= 0]) == list(b[b >= 0]) for a, b in zip(read, strings, strict=True)]
    assert metrics["val_label_error_rate"] < 0.2
    assert np.mean(exact) > 0.6


def test_label_error_rate_is_edits_for_each_true_symbol():
    blank, metric = 3, sequence.LabelErrorRate()
    paths = [[0, 0, blank, 0, 1], [2, 2, 2, blank, blank], [blank] * 5]  # 001, 2 and nothing
    metric.update_state(tf.constant([[0, 0, 1], [2, 1, -1], [1, -1, -1]]), tf.one_hot(paths, 4))
    assert float(metric.result()) == pytest.approx(2 / 6)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ("conv16-gru8", "'gru8' is not a layer"),
        ("lstm8-pool2", "before the first LSTM"),
        ("pool4-pool4", "larger than"),
        ("pool2x10", "leaves 4 columns"),
    ],
)
def test_a_faulty_layer_string_is_explained(network, message):
    with pytest.raises(InputError, match=message):
        sequence.build(built_in("digit_strings"), network)


def test_the_transcriber_finds_frames_and_onsets(tmp_path):
    worker = shipped("transcriber", tmp_path)
    metrics, model = train_and_resume(
        worker, 4, lr=0.01, batch_size=16, clip_norm=1, onset_weight=2
    )
    x, rolls = built_in("piano_rolls").validation
    for name, probabilities in model(x).items():
        f1 = f1_score(rolls[name].ravel(), np.ravel(probabilities) > 0.5)
        assert metrics[f"val_{name}_f1"] == pytest.approx(f1, abs=1e-3)
        assert f1 > 0.8  # calling every frame a note scores about 0.12
    assert metrics["loss"] == pytest.approx(2 * metrics["onset_loss"] + metrics["frame_loss"], 1e-4)
    assert metrics["grad_norm"] > 0


@pytest.mark.parametrize("model", [attributes, sequence, subunit, transcriber])
def test_data_of_the_wrong_form_is_refused(model):
    with pytest.raises(InputError, match="needs"):
        model.build(built_in("digits"))

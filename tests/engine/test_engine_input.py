"""What the engine refuses before anything trains, what it decides, and the built-in data."""

import gzip
import sys

import numpy as np
import pytest
from engine_support import HERE, Worker, only_tensorflow

from sweep.data.loading import load_data
from sweep.engine import options
from sweep.errors import InputError
from sweep.spec.schema import Spec

DATA = "nets.py:load"
RATE = {"float": [0.1, 0.9]}


def check(params):
    options.check(Spec(model="m", data="d", minimize="loss", trials=1, epochs=1, params=params))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"optimizer": ["sgd", "Adam"]}, "Did you mean adam"),
        ({"batch_size": {"float": [8, 64]}}, "whole number"),
        ({"lr": -1}, "from 0 up"),
        ({"momentum": RATE}, "no effect with optimizer adam"),
        ({"optimizer": ["sgd", "adam"], "momentum": RATE}, r"when: \{optimizer: \[sgd\]\}"),
        ({"decay_epochs": 3}, "no effect with schedule constant"),
    ],
)
def test_bad_engine_parameters(params, message):
    with pytest.raises(InputError, match=message) as raised:
        check(params)
    assert raised.value.key == ("params", list(params)[-1])


def test_a_conditional_parameter_is_judged_where_it_is_active():
    choices = {"optimizer": ["momentum", "adam"], "clip_norm": [None, 1]}
    check({**choices, "momentum": {**RATE, "when": {"optimizer": "momentum"}}})
    with pytest.raises(InputError, match="no effect"):
        check({**choices, "momentum": {**RATE, "when": {"optimizer": "adam"}}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"maximize": "val_acuracy"}, "It reports loss, accuracy.*Did you mean val_accuracy"),
        ({"params": {"unit": 3}}, "Did you mean units"),
        ({"params": {"outputs": 2}}, r"shape \(2,\) .* needs \(3,\)"),
        ({"params": {"end": "sofmax"}}, "cannot build the network.*sofmax"),
        ({"data": "digits"}, "Add a Flatten layer"),
        ({"data": {"name": DATA, "label": 1}}, "Did you mean labels"),
        ({"model": "nets.py:takes_lr", "params": {"lr": RATE}}, "only the engine can apply"),
        ({"model": "nets.py:compiled", "params": {"way": "object"}}, "with an optimizer"),
        ({"model": "nets.py:compiled", "params": {"way": "sgd"}}, "with an optimizer"),
        ({"model": "nets.py:compiled", "params": {"way": "clipped"}}, "with an optimizer"),
        ({"model": "nets.py:compiled", "params": {"way": "mixed"}}, "needs loss scaling"),
        ({"init_from": "nowhere"}, "not the folder of a study"),
        ({"init_from": {"path": ".", "trail": 1}}, "Did you mean trial"),
        ({"init_from": {"trial": 1}}, "needs `path`, the folder of a study"),
        ({"init_from": {"path": ".", "epoch": "last"}}, "number, best or latest, got 'last'"),
    ],
)
def test_a_sweep_that_cannot_train_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        Worker(tmp_path, **{"model": "nets.py:plain", "data": DATA, **keys})


@pytest.mark.parametrize("way", ["default", "adam"])
def test_a_compiled_model_trains_at_the_engines_rate(tmp_path, way):
    worker = Worker(tmp_path, "nets.py:compiled", DATA, params={"way": way})
    worker.train(1, trial={"way": way, "lr": 0.25})
    assert worker.column("trial", "learning_rate") == [0.25]


def test_an_optimizer_is_refused_after_builds_that_did_not_compile(tmp_path):
    worker = Worker(tmp_path, "nets.py:compiled", DATA, params={"way": "never"})
    worker.builder.build(worker.data, {"way": "never"}, 0)
    with pytest.raises(InputError, match="with an optimizer"):
        worker.builder.build(worker.data, {"way": "sgd"}, 0)


def test_a_debugger_sees_build_and_the_optimizer_is_still_refused(tmp_path):
    worker = Worker(tmp_path, "nets.py:compiled", DATA, params={"way": "default"})
    called, tracer = set(), sys.gettrace()
    sys.settrace(lambda frame, *_: called.add(frame.f_code.co_name))
    try:
        with pytest.raises(InputError, match="with an optimizer"):
            worker.builder.build(worker.data, {"way": "sgd"}, 0)
    finally:
        sys.settrace(tracer)
    assert "compiled" in called


@pytest.mark.filterwarnings("ignore:You are using a softmax")
@pytest.mark.parametrize(
    "params",
    [{"end": "softmax"}, {"end": "hidden"}, {"end": "softmax", "loss": "binary_crossentropy"}],
)
def test_a_softmax_over_one_unit_is_refused(tmp_path, params):
    with pytest.raises(InputError, match=r"always predicts 1\. Use sigmoid"):
        Worker(tmp_path, "nets.py:one_unit", {"name": DATA, "labels": "binary"}, params=params)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "all have the same class. Shuffle"),
        ({"each": 4000}, "one class after another"),
        ({"labels": "one_hot"}, "not mixed"),
        ({"labels": "text", "each": 2}, "StringLookup"),
    ],
)
@only_tensorflow
def test_bad_streams(keys, message):
    with pytest.raises(InputError, match=message) as raised:
        load_data({"name": "nets.py:long_stream", **keys}, HERE, 0)
    assert raised.value.key == ("data",)


@pytest.mark.parametrize("keys", [{"order": "mixed"}, {"each": 100}])
@only_tensorflow
def test_a_stream_may_be_mixed_or_short(keys):
    assert load_data({"name": "nets.py:long_stream", **keys}, HERE, 0).outputs == 3


def test_a_fault_in_one_configuration_does_not_refuse_the_sweep(tmp_path):
    worker = Worker(tmp_path, "nets.py:plain", DATA, params={"end": ["sofmax", "softmax"]})
    with pytest.raises(RuntimeError, match="sofmax"):
        worker.train(1, trial={"end": "sofmax"})


@pytest.mark.parametrize(
    ("model", "keys", "params", "width"),
    [
        ("logreg", {}, {}, 64),
        ("logreg", {"stack": 5}, {}, 5),
        ("logreg", {"trials": 2, "epochs": 2}, {}, 1),
        ("mlp", {}, {"layers": [512, 512]}, 1),
        ("cnn", {}, {}, 1),
    ],
)
def test_width(tmp_path, model, keys, params, width):
    worker = Worker(tmp_path, model, **{"trials": 100, "params": {"lr": RATE}, **keys})
    assert worker.trainer.width(params) == width


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("(x, y)", "must return"),
        ("{'train': (x, y), 'valid': (x, y)}", "Did you mean validation"),
        ("{'train': (x, y[1:]), 'validation': (x, y)}", r"different numbers of examples: \[4, 3\]"),
        ("{'train': (x, y), 'validation': (x[:, 1:], y)}", "same way"),
        ("{'train': (x * np.nan, y), 'validation': (x, y)}", "NaN"),
        ("{'train': (x, y * 1000), 'validation': (x, y)}", "classes or amounts"),
        ("{'train': (x, y / 2), 'validation': (x, y), 'task': 'classify'}", "fractions"),
        ("1 / 0", r"ZeroDivisionError.*\.py:3"),
    ],
)
def test_bad_data(tmp_path, returned, message):
    (tmp_path / "loader.py").write_text(
        "import numpy as np; x, y = np.ones((4, 2)), np.arange(4)\n"
        f"def load():\n    return {returned}"
    )
    with pytest.raises(InputError, match=message) as raised:
        load_data("loader.py:load", tmp_path, 0)
    assert raised.value.key == ("data",)


@only_tensorflow
def test_tensors_share_the_memory_of_the_data(tmp_path):
    from sweep.engine.backends.tensorflow.batches import to_device

    x = load_data("digits", tmp_path, 0).train[0]
    tensor = to_device(x)
    x[0] = 7
    assert tensor.numpy()[0].min() == 7


def test_digits_are_scikit_learns(tmp_path):
    from sklearn.datasets import load_digits

    data = load_data("digits", tmp_path, 0)
    parts = (data.train, data.validation, data.test)
    ours = [
        (*(image.ravel() * 16), label) for x, y in parts for image, label in zip(x, y, strict=True)
    ]
    assert sorted(ours) == sorted(map(tuple, np.column_stack(load_digits(return_X_y=True))))


def test_idx_files_gzipped_or_not(tmp_path):
    images = np.arange(24 * 6, dtype=np.uint8).reshape(24, 2, 3)
    for part, pack, end in (("train", gzip.compress, ".gz"), ("t10k", bytes, "")):
        for name, array in (("images-idx3", images), ("labels-idx1", images[:, 0, 0] % 4)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{part}-{name}-ubyte{end}").write_bytes(pack(header + array.tobytes()))
    data = load_data({"name": "mnist", "path": "."}, tmp_path, 0)
    assert data.input_shape == (2, 3, 1)
    assert np.allclose(np.concatenate([data.validation[0], data.train[0]])[..., 0] * 255, images)
    assert np.allclose(data.test[0][..., 0] * 255, images)
    cut = tmp_path / "train-images-idx3-ubyte.gz"
    cut.write_bytes(cut.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a whole IDX file"):
        load_data({"name": "mnist", "path": "."}, tmp_path, 0)

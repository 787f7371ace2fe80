import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from sweep.data.loading import load_data
from sweep.errors import InputError

X, Y = np.arange(24.0).reshape(12, 2), np.arange(12) % 3
LENGTHS = [3, 1, 4, 2, 5, 2]
stream = tf.data.Dataset.from_tensor_slices


@pytest.fixture
def returning(tmp_path, monkeypatch):
    (tmp_path / "given.py").write_text("import held\ndef load():\n    return held.returned")
    monkeypatch.setitem(sys.modules, "held", held := SimpleNamespace())

    def load(train, **more):
        held.returned = {"train": train, "validation": train, **more}
        monkeypatch.delitem(sys.modules, "given", raising=False)
        return load_data("given.py:load", tmp_path, 0)

    return load


def sequences(lengths=LENGTHS):
    return stream(tf.ragged.constant([list(range(length)) for length in lengths]))


def test_each_part_may_have_weights(returning):
    data = returning((X, Y, Y[:, None] + 1), validation=(X, Y))
    assert data.train[2].dtype == np.float32 and data.train[2].tolist() == (Y + 1).tolist()
    assert len(data.validation) == 2


def test_weights_take_the_keys_of_y(returning):
    for form in (tuple, stream):
        data = returning(form((X, {"a": Y, "b": Y / 2}, Y)))
        weights = data.train[2] if form is tuple else next(iter(data.train.batch(12)))[2]
        assert {key: np.array(w).tolist() for key, w in weights.items()} == {
            key: Y.tolist() for key in "ab"
        }
        assert weights["a"].dtype == np.float32


@pytest.mark.parametrize("form", [tuple, stream])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (Y - 1, "none may be negative"),
        (np.where(Y, 1, np.nan), "finite"),
        (X, r"weights of shape \(2,\)"),
        ({"a": Y}, "same keys as y"),
    ],
)
def test_faulty_weights_are_refused(returning, form, weights, message):
    with pytest.raises(InputError, match=message):
        returning(form((X, Y, weights)))


def test_a_stream_may_vary_in_length(returning):
    data = returning(sequences().map(lambda x: (x, tf.size(x) % 2)))
    assert (data.input_shape, data.outputs) == ((None,), 2)
    tagged = returning(sequences().map(lambda x: (x, x, tf.ones_like(x))))
    assert (tagged.input_shape, tagged.outputs, tagged.task) == ((None,), 5, "classify")


@pytest.mark.parametrize(
    "batches",
    [
        stream((X, Y)).batch(5),
        stream((X, Y)).batch(5).repeat(),
        stream((X, Y)).batch(100),
        sequences(LENGTHS * 9)
        .map(lambda x: (x, 1))
        .bucket_by_sequence_length(lambda x, y: tf.size(x), [2, 4], [7, 5, 3]),
    ],
)
def test_batches_are_refused(returning, batches):
    with pytest.raises(InputError, match=r"add \.unbatch\(\)"):
        returning(batches)


def test_sequences_that_look_like_batches_are_settled_by_the_loader(returning):
    alike = sequences([4, 4, 4, 2]).map(lambda x: (x, x))
    with pytest.raises(InputError, match='"batched": False'):
        returning(alike)
    assert returning(alike, batched=False).outputs == 4

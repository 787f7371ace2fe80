import sys
import tracemalloc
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


def listed(stream):
    return [tf.nest.map_structure(lambda a: a.tolist(), e) for e in stream.as_numpy_iterator()]


def test_lists_of_varying_length_become_a_mixed_stream(returning):
    x = [list(range(1, length)) for length in LENGTHS]
    names = ["odd" if len(words) % 2 else "even" for words in x]
    data = returning((x, names, LENGTHS), test=(np.ones((2, 7), int), names[:2]))
    expected = [(words, len(words) % 2, len(words) + 1) for words in x]
    assert listed(data.validation) == expected
    assert listed(data.train) != expected and sorted(listed(data.train)) == sorted(expected)
    assert data.train.element_spec[0] == tf.TensorSpec([None], tf.int64)
    assert data.test.element_spec[0].shape == [None] and data.info["classes"] == ["even", "odd"]


def test_lists_may_have_a_label_and_a_weight_for_each_step(returning):
    x = [np.full((length, 2), 0.5) for length in LENGTHS]
    y = [np.arange(length) for length in LENGTHS]
    data = returning(({"steps": x, "whole": X[:6]}, y, y))
    assert (data.input_shape, data.outputs) == ({"steps": (None, 2), "whole": (2,)}, 5)
    first = ({"steps": [[0.5, 0.5]] * 3, "whole": [0, 1]}, [0, 1, 2], [0, 1, 2])
    assert listed(data.validation)[0] == first
    with pytest.raises(InputError, match="one weight for each step"):
        returning((x, y, y[::-1]))


def test_one_long_example_does_not_pad_the_rest(returning):
    x = [np.ones(3, np.float32)] * 2000 + [np.ones(10**6, np.float32)]
    tracemalloc.start()
    data = returning((x, np.arange(2001) % 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.input_shape == (None,) and peak < 50e6


@pytest.mark.parametrize("form", [tuple, stream])
def test_imbalance_is_pointed_out(returning, form):
    rare = (np.arange(12) < 2).astype(int)
    (note,) = returning(form((X, rare))).notes
    assert "class 0 has 10 and class 1 2" in note and "accuracy of 0.83" in note
    assert all(cure in note for cure in ("`class_weight: balanced`", "`val_auc`", "`val_f1`"))
    (note,) = returning(form((X, {"even": Y, "rare": np.eye(2)[rare]}))).notes
    assert "of 'rare'" in note
    assert not returning(form((X, rare / 2))).notes

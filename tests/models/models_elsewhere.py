"""The built-ins on JAX, in a process that `support.without_tensorflow` starts."""

import importlib
import itertools

import jax
import numpy as np
import pytest
from PIL import Image

from sweep import InputError
from sweep.data.images import loader
from sweep.data.loading import load_data
from sweep.models import autoencoder, sequence


def test_augmentation_shifts_each_image_on_its_own():
    images = np.zeros((200, 5, 5), np.float32)
    images[:, 2, 2] = 1
    shifted = jax.jit(lambda x, seed: autoencoder.shifted(x, 1, seed))(images, np.uint32([0, 1]))
    _, rows, columns = np.nonzero(np.asarray(shifted))
    assert len(rows) == 200
    assert set(zip(rows, columns, strict=True)) == set(itertools.product((1, 2, 3), repeat=2))


def test_ctc_is_the_chance_of_all_the_paths_that_decode_to_a_string():
    logits = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    paths = np.array(list(itertools.product(range(3), repeat=4)))
    chances = np.asarray(jax.nn.softmax(logits))[range(4), paths].prod(axis=1)
    read = np.asarray(jax.jit(sequence.decode)(np.eye(3)[paths]))
    assert read[paths.tolist().index([0, 0, 2, 0])].tolist() == [0, 0, -1, -1]
    strings = np.unique(read, axis=0)
    expected = [chances[(read == string).all(axis=1)].sum() for string in strings]
    losses = jax.jit(sequence.ctc_loss)(strings, np.tile(logits, (len(strings), 1, 1)))
    np.testing.assert_allclose(np.exp(-losses), expected, rtol=1e-4)


def test_edit_distance_is_levenshteins():
    def distance(a, b):
        if not (a and b):
            return len(a) + len(b)
        changed = distance(a[1:], b[1:]) + (a[0] != b[0])
        return min(changed, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)

    random = np.random.default_rng(0)
    read, strings = (
        np.where(
            np.arange(n) < random.integers(n + 1, size=(99, 1)),
            random.integers(3, size=(99, n)),
            -1,
        )
        for n in (6, 5)
    )
    expected = [
        distance(list(a[a >= 0]), list(b[b >= 0])) for a, b in zip(read, strings, strict=True)
    ]
    assert jax.jit(sequence.edit_distance)(read, strings).tolist() == expected


def test_text_and_images_load_and_what_needs_tensorflow_is_refused(tmp_path, monkeypatch):
    assert "review_tokens" in load_data("reviews", tmp_path, 0).train[0]
    for number in range(20):
        (folder := tmp_path / "pets" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number).save(folder / f"{number}.png")
    assert load_data({"path": "pets"}, tmp_path, 0).input_shape == (4, 4, 1)
    monkeypatch.setattr(loader, "MOST_AS_FLOATS", 0)
    with pytest.raises(InputError, match=r"as large as this needs TensorFlow.*lower `image_size`"):
        load_data({"path": "pets", "image_size": 5}, tmp_path, 0)
    (tmp_path / "uneven.py").write_text(
        "def load(): return dict.fromkeys(['train', 'validation'], ([[1.0], [1.0, 2.0]], [0, 1]))"
    )
    with pytest.raises(InputError, match=r"differ in length needs TensorFlow.*install.*pad them"):
        load_data("uneven.py:load", tmp_path, 0)
    with pytest.raises(InputError, match=r"`policy` needs TensorFlow.*install"):
        importlib.import_module("sweep.models.policy")

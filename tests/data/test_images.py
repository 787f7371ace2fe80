import keras
import numpy as np
import pytest
from PIL import Image

from sweep.data.images import loader
from sweep.data.loading import load_data
from sweep.data.tables.preparation import Preparation
from sweep.errors import InputError
from sweep.usercode.fingerprints import fingerprint_bytes, matches, stamp_of

PARTS = ("train", "validation", "test")


def draw(folder, size=(6, 4), mode="RGB", first=0, **counts):
    """Each image is of one shade, which no other has."""
    shade = first
    for name, count in counts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for _ in range(count):
            Image.new("L", size, shade).convert(mode).save(folder / name / f"{shade}.png")
            shade += 1


def load(folder, seed=0, **options):
    return load_data({"path": folder.name, **options}, folder.parent, seed)


def shades(part):
    x, y = part if isinstance(part, tuple) else map(np.array, next(iter(part.batch(99))))
    return list(zip(np.round(x[:, 0, 0, 0] * 255).tolist(), y.tolist(), strict=True))


def test_the_split_is_seeded_stratified_and_complete(tmp_path):
    draw(tmp_path, dogs=20, cats=40)
    data = load(tmp_path)
    assert (data.input_shape, data.info["classes"], data.notes) == ((4, 6, 3), ["cats", "dogs"], ())
    parts = [getattr(data, part) for part in PARTS]
    assert [np.bincount(y).tolist() for _, y in parts] == [[28, 14], [6, 3], [6, 3]]
    assert sorted(e for part in parts for e in shades(part)) == [(n, n < 20) for n in range(60)]
    assert shades(load(tmp_path, seed=1).test) != shades(data.test) == shades(load(tmp_path).test)


def test_parts_may_have_their_own_folders(tmp_path):
    draw(tmp_path / "Train", a=10, b=10)
    draw(tmp_path / "test", first=100, b=2)
    data = load(tmp_path)
    assert shades(data.test) == [(100, 1), (101, 1)] and len(data.validation[1]) == 4
    draw(tmp_path / "val", first=200, a=1)
    data = load(tmp_path)
    assert shades(data.validation) == [(200, 0)] and len(data.train[1]) == 20
    with pytest.raises(InputError, match="Remove `validation`"):
        load(tmp_path, validation=0.15)
    draw(tmp_path / "val", c=1)
    with pytest.raises(InputError, match="train has no images of the class in 'val/c'"):
        load(tmp_path)


def test_a_class_may_be_called_train(tmp_path):
    draw(tmp_path, train=10, bus=10)
    assert load(tmp_path).info["classes"] == ["bus", "train"]


def test_size_and_colours_are_those_that_the_images_share(tmp_path):
    draw(tmp_path, mode="L", a=10, b=10)
    assert load(tmp_path).input_shape == (4, 6, 1)
    assert load(tmp_path, image_size=[3, 5], color_mode="rgba").input_shape == (3, 5, 4)
    draw(tmp_path, size=(9, 9), c=10)
    assert load(tmp_path).input_shape == (128, 128, 3)


@pytest.mark.parametrize("limits", [["MOST_AS_FLOATS"], ["MOST_AS_FLOATS", "MOST_AS_BYTES"]])
def test_a_large_folder_streams_the_same_examples(tmp_path, monkeypatch, limits):
    draw(tmp_path, a=10, b=10)
    held = load(tmp_path)
    for limit in limits:
        monkeypatch.setattr(loader, limit, 0)
    streamed = load(tmp_path, color_mode="rgb")
    assert streamed.train.element_spec[0].shape == (4, 6, 3)
    for part in PARTS:
        assert sorted(shades(getattr(streamed, part))) == sorted(shades(getattr(held, part)))


def test_stray_files_and_imbalance_are_noted(tmp_path):
    draw(tmp_path, a=40, b=8)
    for name in ("labels.csv", "a/photo.heic", "loose.png", "a/._0.png", ".DS_Store"):
        (tmp_path / name).write_text("?")
    (tmp_path / "a/up").symlink_to(tmp_path)
    stray, imbalance = load(tmp_path).notes
    assert stray.startswith("3 files") and "'a/photo.heic', 'labels.csv', 'loose.png'." in stray
    assert "'a' has 28 and 'b' 6" in imbalance


def test_broken_images_are_named(tmp_path):
    draw(tmp_path, a=10, b=10)
    (tmp_path / "a/page.jpg").write_text("<html>")
    (tmp_path / "b/cut.png").write_bytes((tmp_path / "a/0.png").read_bytes()[:45])
    Image.new("I;16", (6, 4), 999).save(tmp_path / "b/deep.png")
    with pytest.raises(InputError, match=r"(?s)3 of.*page.jpg': not an.*cut.png.*deep.png.*8 bits"):
        load(tmp_path)


def test_a_folder_with_no_classes_is_told_the_layout(tmp_path):
    with pytest.raises(InputError, match=r"one folder for each class.*add `target`"):
        load(tmp_path)


def test_a_new_image_is_prepared_as_keras_loads_it(tmp_path):
    draw(tmp_path / "all", a=10, b=10)
    fitted = Preparation.model_validate(load(tmp_path / "all", image_size=5).info["preparation"])
    pixels = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)
    Image.fromarray(pixels).save(file := tmp_path / "new.png")
    expected = keras.utils.load_img(file, target_size=(5, 5), interpolation="bilinear")
    np.testing.assert_allclose(fitted.apply(file), [np.array(expected) / 255], 1e-6)
    assert fitted.decode([[0, 1], [1, 0]]).tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("change", "is_edit"),
    [
        (lambda folder: draw(folder, size=(5, 5), a=1), True),
        (lambda folder: draw(folder, first=9, a=1), True),
        (lambda folder: (folder / "a/0.png").rename(folder / "b/0.png"), True),
        (lambda folder: (folder / "a/0.png").unlink(), True),
        (lambda folder: draw(folder, a=1), False),
        (lambda folder: (folder / "a/notes.txt").touch(), False),
    ],
)
def test_only_a_change_to_the_images_is_an_edit(tmp_path, change, is_edit):
    draw(tmp_path, a=2, b=2)
    stamp, fingerprint = stamp_of(tmp_path), fingerprint_bytes(tmp_path)
    change(tmp_path)
    assert (stamp_of(tmp_path) != stamp and not matches(tmp_path, fingerprint)) == is_edit

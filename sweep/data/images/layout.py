"""Finds the images in a folder, with the class and the part of each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sweep.data.folds import being_loaded
from sweep.data.splitting import split_rows
from sweep.data.tables.options import Shares
from sweep.data.tables.words import quoted, some
from sweep.errors import InputError
from sweep.usercode.image_files import is_image, visible_files
from sweep.wording import counted

FILES_SHOWN = 5
_PART_OF_FOLDER = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Layout:
    """A folder's images.

    Attributes:
        files: Each image's path within the folder.
        labels: Each image's place in `classes`, the sorted names of the classes' folders.
        parts: The positions in `files` of each part's images, in a mixed order.
        notes: What the user should know about the folder.
    """

    files: list[str]
    labels: np.ndarray
    classes: list[str]
    parts: dict[str, np.ndarray]
    notes: list[str]


def find_images(folder: Path, shares: Shares, seed: int) -> Layout:
    """The images in `folder`. Parts with no folder of their own take `shares`, by `seed`."""
    names = visible_files(folder)
    paths = [name.split("/") for name in names if is_image(name)]
    # A class may be called train too, but then its folder holds images and not other folders.
    depths = {len(path) for path in paths if _PART_OF_FOLDER.get(path[0].lower()) == "train"}
    level = int(bool(depths) and (min(depths) > 2 or _has_only_parts(paths)))  # of the classes
    paths = [
        path
        for path in paths
        if len(path) > level + 1 and (not level or path[0].lower() in _PART_OF_FOLDER)
    ]
    given = np.array([_PART_OF_FOLDER[path[0].lower()] if level else "train" for path in paths])
    classes = sorted(
        {path[level] for path, part in zip(paths, given, strict=True) if part == "train"}
    )
    if len(classes) < 2:
        found = f"only the class {quoted(classes[0])}" if classes else "no folders of images"
        raise InputError(
            f"{folder} has {found}. Put the images in one folder for each class, as in cats/1.jpg "
            "or train/cats/1.jpg. For a table, name its file and add `target`.",
            ("data", "path"),
        )
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := sorted({"/".join(p[:2]) for p in paths if p[level] not in numbers}):
        raise InputError(
            f"train has no images of the class in {listed(unknown)}. Give each class's folder the "
            "same name in every part, or move this one away.",
            ("data", "path"),
        )
    files = list(map("/".join, paths))
    labels = np.array([numbers[path[level]] for path in paths], np.int32)
    notes = []
    if stray := sorted(set(names) - set(files)):
        notes.append(
            f"{counted(len(stray), 'file')} in {folder.name} will not be used, being no image or "
            f"in no class's folder: {listed(stray)}."
        )
    if deep := next((path for path in paths if len(path) > level + 2), None):
        notes.append(
            f"deeper folders count too, so {'/'.join(deep)!r} is of class {deep[level]!r}."
        )
    return Layout(files, labels, classes, _split(given, labels, shares, seed, bool(level)), notes)


def listed(files: list[str]) -> str:
    """The first few of these files, as a message names them."""
    return some(list(map(repr, files)), FILES_SHOWN)


def _has_only_parts(paths: list[list[str]]) -> bool:
    return all(path[0].lower() in _PART_OF_FOLDER for path in paths if len(path) > 1)


def _split(
    given: np.ndarray, labels: np.ndarray, shares: Shares, seed: int, has_train_folder: bool
) -> dict[str, np.ndarray]:
    own = {part: np.flatnonzero(given == part) for part in ("validation", "test") if part in given}
    for part in own.keys() & shares.model_fields_set:
        raise InputError(f"this part has a folder of its own. Remove `{part}`.", ("data", part))
    wants_test = not has_train_folder or "test" in shares.model_fields_set
    rows = np.flatnonzero(given == "train")
    if being_loaded.get() and "validation" in own:
        rows = np.union1d(rows, own.pop("validation"))
    validation = 0 if "validation" in own else shares.validation
    split = split_rows(labels[rows], validation, shares.test if wants_test else 0, seed)
    parts = {name: rows[places] for name, places in split.items() if len(places)} | own
    if "validation" not in parts:
        raise InputError(
            f"{counted(len(rows), 'image')} leave none for validation. Add images, or raise "
            "`validation`.",
            ("data", "validation"),
        )
    return parts

"""Loads a folder of images as a `load()` would, held in whichever way its size allows."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field

from sweep.data.arrays import OnDemand, empty_aligned
from sweep.data.folds import being_loaded
from sweep.data.images.layout import Layout, find_images
from sweep.data.images.pixels import ColorMode, Pixels, scaled
from sweep.data.tables.options import Reading, Shares
from sweep.data.tables.preparation import Labelled, Preparation
from sweep.protocol import Stamp
from sweep.spec.options import Count, parse_options
from sweep.usercode.fingerprints import stamp_of

# Fixed, and not a share of the machine's memory, since arrays and streams are shuffled differently.
MOST_AS_FLOATS, MOST_AS_BYTES = 2**28, 2**32  # values: 1 GiB of float32, and 4 GiB
DEFAULT_SIDE, LONGEST_KEPT_SIDE = 128, 256
Size = Annotated[tuple[Count, Count], BeforeValidator(lambda v: (v, v) if type(v) is int else v)]


class Options(Shares):
    """The keys of `data: {path: FOLDER, ...}`, which docs/data.md describes."""

    path: str
    image_size: Size | None = Field(None, description="a side in pixels, or [height, width]")
    color_mode: ColorMode | None = None


def load(options: Mapping[str, Any], base: Path, seed: int) -> dict[str, Any]:
    """Loads the folder that `options` name, relative to `base`. `seed` decides the split."""
    checked = parse_options(Options, dict(options), ("data",))
    folder = base / Path(checked.path).expanduser()
    return _load(folder, checked, seed, (stamp_of(folder), frozenset(options), being_loaded.get()))


@lru_cache(maxsize=1)  # so that workers find the images that their fork server has decoded
def _load(folder: Path, options: Options, seed: int, version: Any) -> dict[str, Any]:
    layout = find_images(folder, options, seed)
    files = [folder / name for name in layout.files]
    pixels = _choose_pixels([files[row] for row in layout.parts["train"]], options)
    target = Labelled(name="folder", categories=layout.classes)
    preparation = Preparation(
        reading=Reading.model_validate({}), numbers=[], labels=[], target=target, images=pixels
    )
    info = {"classes": layout.classes, "preparation": preparation.model_dump(mode="json")}
    parts = _read_parts(files, layout, pixels)
    outputs = len(layout.classes)
    return {**parts, "task": "classify", "outputs": outputs, "info": info, "notes": layout.notes}


def _choose_pixels(files: list[Path], options: Options) -> Pixels:
    """The size and colours that `options` ask for, or else those that all these images share."""
    sizes, modes = set(), set()
    for file in () if options.image_size and options.color_mode else files:
        with suppress(Exception), Image.open(file) as header:  # reading it will name the fault
            sizes.add((header.height, header.width))
            modes.add(header.mode)
    is_kept = len(sizes) == 1 and max(max(sizes)) <= LONGEST_KEPT_SIDE
    return Pixels(
        size=options.image_size or (sizes.pop() if is_kept else (DEFAULT_SIDE, DEFAULT_SIDE)),
        color_mode=options.color_mode or ("grayscale" if modes <= {"1", "L", "LA"} else "rgb"),
    )


def _read_parts(files: list[Path], layout: Layout, pixels: Pixels) -> dict[str, Any]:
    files = [files[row] for rows in layout.parts.values() for row in rows]
    values, shape = len(files) * math.prod(pixels.shape), (len(files), *pixels.shape)
    dtype = np.float32 if values <= MOST_AS_FLOATS else np.uint8
    held = empty_aligned(shape, dtype) if values <= MOST_AS_BYTES else None
    stamps = list(map(stamp_of, files)) if held is None else []
    pixels.read_all(files, held)

    def image(start: int, row: int) -> np.ndarray:
        row += start
        return scaled(_read_again(pixels, files[row], stamps[row]) if held is None else held[row])

    parts, start = {}, 0
    for name, rows in layout.parts.items():
        if held is not None and dtype == np.float32:
            x: Any = held[start : start + len(rows)]
        else:
            x = OnDemand((len(rows), *pixels.shape), partial(image, start))
        parts[name], start = (x, layout.labels[rows]), start + len(rows)
    return parts


def _read_again(pixels: Pixels, file: Path, stamp: Stamp) -> np.ndarray:
    if stamp_of(file)[:2] != stamp[:2]:
        raise OSError(f"{file} has changed during the run.")
    return pixels.read(file)

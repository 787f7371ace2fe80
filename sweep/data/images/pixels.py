"""Decodes image files into a network's input, as `keras.utils.load_img` does, with no framework."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import joblib
import numpy as np
from PIL import Image, ImageMode
from pydantic import BaseModel

from sweep.errors import InputError

ColorMode = Literal["grayscale", "rgb", "rgba"]
_MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}  # Pillow's
_FAULTS_SHOWN = 5


class Pixels(BaseModel):
    """How every image is read: in one `color_mode`, and stretched to `size`, (height, width)."""

    size: tuple[int, int]
    color_mode: ColorMode

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one image."""
        return (*self.size, Image.getmodebands(_MODES[self.color_mode]))

    def read(self, file: Path) -> np.ndarray:
        """The image in `file`, as bytes from 0 to 255."""
        with Image.open(file) as stored:
            if np.dtype(ImageMode.getmode(stored.mode).typestr).itemsize > 1:  # it would be clipped
                raise ValueError("it has over 8 bits to a channel")
            image = stored.convert(_MODES[self.color_mode])
        image = image.resize((self.size[1], self.size[0]), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(self.shape)

    def read_all(self, files: Sequence[Path], into: np.ndarray | None) -> None:
        """Reads `files` into the rows of an array, if one is given, and names any broken ones."""

        def read_share(first: int) -> list[str]:
            faults = []
            for row in range(first, len(files), threads):
                try:
                    image = self.read(files[row])
                except Exception as error:  # a damaged file can make a decoder raise anything
                    is_other = isinstance(error, Image.UnidentifiedImageError)
                    faults.append(f"{str(files[row])!r}: {'not an image' if is_other else error}")
                else:
                    if into is not None:
                        into[row] = image if into.dtype == np.uint8 else scaled(image)
            return faults

        with ThreadPoolExecutor(threads := joblib.cpu_count()) as pool:
            faults = sorted(
                fault for share in pool.map(read_share, range(threads)) for fault in share
            )
        if faults:
            shown = "".join(f"\n  {fault}" for fault in faults[:_FAULTS_SHOWN])
            raise InputError(
                f"{len(faults):,} of the images cannot be read. Convert or remove them:{shown}"
            )

    def inputs(self, files: Any) -> np.ndarray:
        """The network's input for an image's path, or a list of paths."""
        given = [files] if isinstance(files, str | os.PathLike) else list(files)
        if not all(isinstance(file, str | os.PathLike) for file in given):
            raise InputError("This model takes images: pass a file's path, or a list of paths.")
        x = np.empty((len(given), *self.shape), np.float32)
        self.read_all(list(map(Path, given)), x)
        return x


def scaled(image: np.ndarray) -> np.ndarray:
    """An image's bytes as float32 from 0 to 1."""
    return image / np.float32(255)

"""Writes what a model's `pictures` draws into the trial's folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sweep.store.files import replacing


def write_pictures(pictures: Mapping[str, Any], folder: Path) -> None:
    """Writes each named array, of `uint8` or of values from 0 to 1, as a PNG file in `folder`."""
    folder.mkdir(exist_ok=True)
    for name, picture in pictures.items():
        pixels = np.atleast_3d(picture)
        if pixels.dtype != np.uint8:
            pixels = np.round(np.clip(np.nan_to_num(pixels), 0, 1) * 255).astype(np.uint8)
        stem = re.sub(r"[^\w-]", "_", name)
        with replacing(folder / f"{stem}.png") as aside:
            Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(aside, "PNG")

"""Finds the function that loads a sweep file's `data`: the user's, a built-in's or our own."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sweep.errors import InputError, suggest
from sweep.usercode import importing

KEY = ("data",)
Source = str | Mapping[str, Any]  # the value of `data` in a sweep file


def import_loader(source: Source, base: Path, seed: int) -> Callable[[], Any]:
    """Imports the loader that `source` names, and returns it with its arguments bound.

    `base` is the sweep file's folder, and `seed` decides how a table is split.
    """
    name, options = name_and_options(source)
    if is_image_folder(source, base):
        from sweep.data.images import loader

        return partial(loader.load, options, base, seed)
    if name is None:
        from sweep.data import tables  # pandas is slow to import, and only tables need it

        return partial(tables.load, options, base, seed)
    load = importing.load(name if ":" in name else f"sweep.models.datasets.{name}:load", base, KEY)
    taken = inspect.signature(load).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        for option in options.keys() - taken.keys():
            cure = suggest(option, taken) or "Remove it."
            raise InputError(f"{name} does not take this option. {cure}", (*KEY, option))
    if isinstance(options.get("path"), str):
        options["path"] = base / Path(options["path"]).expanduser()
    return partial(load, **options)


def is_image_folder(source: Source, base: Path) -> bool:
    """Whether `source` is a folder of images. With a `name` or `target`, a folder is not that."""
    name, options = name_and_options(source)
    if name is not None or "target" in options or not isinstance(options.get("path"), str):
        return False
    return (base / Path(options["path"]).expanduser()).is_dir()


def is_preloadable(source: Source) -> bool:
    """Whether `source` can load without a framework: a table, or some built-ins."""
    name, options = name_and_options(source)
    if name is None or ":" in name:
        return name is None and "target" in options
    module = importlib.import_module(f"sweep.models.datasets.{name}")
    return hasattr(module, "is_local") and module.is_local(**options)


def name_and_options(source: Source) -> tuple[str | None, dict[str, Any]]:
    """The loader that `source` names, or None for a table or images, and its other keys."""
    options: dict[str, Any] = {"name": source} if isinstance(source, str) else dict(source)
    return options.pop("name", None), options

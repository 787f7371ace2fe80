"""The placeholders that give an argument for every parameter: {args}, {flags} and {hydra}."""

import re
from pathlib import Path
from typing import Any

from sweep.spec.space import Params


def long_options(params: Params) -> list[str]:
    """`--name=value` for each parameter."""
    return [f"--{name}={value}" for name, value in params.items()]


def flags(params: Params) -> list[str]:
    """As `long_options`, but true gives a bare `--name`, and false and null give nothing."""
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in params.items()
        if value is not False and value is not None
    ]


def hydra_overrides(params: Params, folder: Path, words: list[str]) -> list[str]:
    """`name=value` in Hydra's grammar, and `folder` as the run's. `words` are the command's."""
    settings = {**params, "hydra.run.dir": str(folder)}
    # Hydra logs to a file named after the script, and train.log would get each line twice.
    if any(re.search(r"(^|[/.])train(\.py)?$", word) for word in words):
        settings["hydra.job.name"] = "train_job"
    given = {word.partition("=")[0] for word in words} - params.keys()
    return [f"{name}={_for_hydra(value)}" for name, value in settings.items() if name not in given]


def _for_hydra(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_for_hydra, value))}]"
    if isinstance(value, dict):
        # A key cannot be quoted.
        keys = (re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", str(key)) for key in value)
        pairs = zip(keys, map(_for_hydra, value.values()), strict=True)
        return f"{{{','.join(map(':'.join, pairs))}}}"
    if isinstance(value, str):
        # Only a backslash that comes before a quote, the closing one included, is an escape.
        return "'" + re.sub(r"\\+(?='|\Z)", r"\g<0>\g<0>", value).replace("'", r"\'") + "'"
    return "null" if value is None else repr(value).lower()

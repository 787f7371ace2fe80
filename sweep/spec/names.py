"""A trial's identity, and the name of its folder."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from sweep.spec.domains import canonical, same
from sweep.spec.schema import Spec

MAX_NAME_BYTES = 120
_MAX_PIECE = 40
_UNSAFE = re.compile(r"[^A-Za-z0-9._+-]+")


def configuration_key(params: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """A text that is equal for any two configurations that train the same.

    It leaves out those `params` that equal the trainer's `defaults`. That is as good as filling the
    defaults in, and stays true when a later release adds a parameter.
    """
    return canonical(
        {k: v for k, v in params.items() if not (k in defaults and same(v, defaults[k]))}
    )


def identity(spec: Spec, configuration: str, seed: int, fold: int | None = None) -> str:
    """A hash of what a trial trains: the trainer, data, seed, fold and `configuration_key`."""
    trainer = getattr(spec, spec.kind)
    text = canonical([spec.kind, trainer, spec.data, spec.init_from, seed, configuration])
    text += "" if fold is None else f"{fold}/{spec.folds}"
    return digest(text.encode(errors="surrogatepass"))


def digest(content: bytes) -> str:
    """A hash of `content`, as 32 hexadecimal digits."""
    return hashlib.sha256(content).hexdigest()[:32]


def folder_name(
    params: Mapping[str, Any],
    swept: Iterable[str],
    identity: str,
    hash_length: int = 8,
    fold: int | None = None,
) -> str:
    """The name of a trial's folder, safe in any shell, glob and file system.

    It gives the `swept` ones of its `params`, and then `hash_length` digits of its `identity`, as
    in `optimizer=adam,lr=0.003162_9f2c41d0`. A `fold` follows the parameters, as `,fold=2`.
    """
    suffix = ("" if fold is None else f",fold={fold}") + f"_{identity[:hash_length]}"
    pairs = [
        f"{_piece(name).lstrip('.-+') or 'param'}={_piece(short(params[name]))}"
        for name in swept
        if name in params
    ]
    while len(",".join(pairs)) + len(suffix) > MAX_NAME_BYTES:
        pairs.pop()
    return (",".join(pairs) or "trial") + suffix


def hash_in(name: str) -> str:
    """The end of a `folder_name`, which stays when the folder is named after suggested values."""
    return name.rpartition("_")[2]


def short(value: Any) -> str:
    """A value in few characters, for names and tables."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list):
        return "x".join(map(short, value)) or "none"
    if isinstance(value, dict):
        return "+".join(f"{key}-{short(item)}" for key, item in value.items())
    return value if isinstance(value, str) else canonical(value)


def _piece(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.sub(r"\.{2,}", ".", _UNSAFE.sub("-", unaccented))[:_MAX_PIECE]

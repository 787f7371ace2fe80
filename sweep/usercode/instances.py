"""What counts about a library's object, in a form that is the same in every process."""

import copyreg
import json
import random
import re
import sys
from typing import Any

from sweep.spec.names import digest

# These serve the process and not the result, and hold ids, addresses and times.
_SERVICE_PACKAGES = re.compile(
    r"_?(asyncio|concurrent|io|logging|loguru|matplotlib|multiprocessing|queue|rich|socket|ssl"
    r"|structlog|tempfile|thread|threading|tqdm|wandb|weakref)"
)
_SERVICE_CLASSES = re.compile(r".*(Client|Connection|Executor|Lock|Logger|Session|Writer)")
# Keras numbers its layers in the order that the process made them.
_KERAS_NUMBERING = re.compile(r'_\d+(?=")|, "shared_object_id": \d+')


def library_state(value: Any) -> Any:
    """What pickle would save of it, or None if nothing there is stable."""
    kind = type(value)
    if _is_service(kind) or _is_unseeded(value):
        return None
    try:
        if hasattr(kind, "get_config"):  # Keras, whose pickle is a dated archive
            config = json.dumps(value.get_config(), default=lambda item: type(item).__name__)
            return _KERAS_NUMBERING.sub("", config)
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
    except Exception:  # each library refuses to be pickled in its own way
        return None


def array_content(value: Any) -> Any:
    """Plain data that stands for the contents of an array, tensor, sparse matrix or data frame."""
    import numpy as np

    if hasattr(value, "tocsr"):
        matrix = value.tocsr()
        return [matrix.shape, *map(array_content, (matrix.data, matrix.indices, matrix.indptr))]
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    labels = value.axes if hasattr(value, "iloc") else [getattr(value, "columns", None)]
    named = [array_content(axis) for axis in labels if axis is not None]
    return [array.shape, str(array.dtype), digest(content), *named]


def _is_service(kind: type) -> bool:
    return any(
        _SERVICE_PACKAGES.fullmatch(str(base.__module__).partition(".")[0])
        or _SERVICE_CLASSES.fullmatch(base.__name__)
        for base in kind.__mro__
    )


def _is_unseeded(value: Any) -> bool:
    """The global generators, which `choice` and SciPy's distributions hold, and `default_rng()`."""
    if numpy := sys.modules.get("numpy.random"):
        if value is numpy.mtrand._rand:
            return True
        if isinstance(value, numpy.Generator):
            entropy = getattr(value.bit_generator.seed_seq, "entropy", None)
            return isinstance(entropy, int) and entropy.bit_length() > 64
    return value is getattr(random.random, "__self__", None)

"""Points out classes of such unequal sizes that accuracy would mislead."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sweep.data.targets import Target

ADVICE = "rank trials by `val_auc` or `val_f1`, and try `class_weight: balanced` under `params`."
_RATIO = 3  # of the commonest class to the rarest


def imbalance_notes(y: Any, targets: Any, classes: Any) -> list[str]:
    """A note for each imbalanced target. `y` is the training labels, and `classes` their names.

    All three are dicts if y is, and `classes` may be anything that a user's `info` holds.
    """
    if not isinstance(y, Mapping):
        return _note("the classes", y, targets, classes)
    names = classes if isinstance(classes, Mapping) else {}
    notes = (_note(f"the classes of {k!r}", y[k], targets[k], names.get(k)) for k in y)
    return [note for found in notes for note in found]


def _note(subject: str, y: np.ndarray, target: Target, names: Any) -> list[str]:
    if target.kind not in ("classes", "one_hot"):
        return []
    labels = y.argmax(axis=-1) if target.kind == "one_hot" else target.encode(y)
    if labels.size != len(y):
        return []
    classes, counts = np.unique(labels[labels >= 0], return_counts=True)
    if not len(counts) or counts.max() < _RATIO * counts.min():
        return []
    is_named = isinstance(names, list | tuple) and len(names) == target.outputs
    common, rare = (
        repr(str(names[code])) if is_named else f"class {code}"
        for code in classes[[counts.argmax(), counts.argmin()]]
    )
    return [
        f"{subject} are imbalanced: of {counts.sum():,} training labels, {common} has "
        f"{counts.max():,} and {rare} {counts.min():,}. Always answering {common} has an accuracy "
        f"of {counts.max() / counts.sum():.2f}, so {ADVICE}"
    ]

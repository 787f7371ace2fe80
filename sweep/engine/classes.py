"""For classes of unequal size: `class_weight`, and the AUC and F1 of a whole validation part."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.engine.batches import is_endless
from sweep.engine.heads import Head
from sweep.errors import InputError, suggest
from sweep.store.weights import Arrays

SCORES = ("auc", "f1")
_KEY = ("params", "class_weight")
_COUNTED_AT_ONCE = 4096
_NO_AND_YES = (["0", "1"], ["-1", "1"], ["false", "true"], ["no", "yes"])


def class_weights(setting: str | Mapping[Any, float], data: Data) -> np.ndarray:
    """The weight of each class of `data`, by its number, for this value of `class_weight`."""
    if isinstance(data.targets, dict) or data.targets.kind not in ("classes", "one_hot"):
        raise InputError(
            "this needs one target, with one class for each example. Otherwise return "
            "(x, y, weights) from load().",
            _KEY,
        )
    if isinstance(setting, str):
        if is_endless(data.train):
            raise InputError(
                "train never ends, so its classes cannot be counted. Give a mapping.", _KEY
            )
        counts = class_counts(data)
        return (counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).astype("float32")
    names = class_names(data)
    weights = np.ones(len(names), np.float32)
    for name, weight in setting.items():
        if str(name) not in names:
            raise InputError(f"there is no class {name}. {suggest(str(name), names)}", _KEY)
        weights[names.index(str(name))] = weight
    return weights


def class_names(data: Data, head: str | None = None) -> list[str]:
    """The classes of a target as the user's data has them, in the order of their numbers."""
    names, outputs = data.info.get("classes"), data.outputs
    if head is not None:
        names, outputs = isinstance(names, Mapping) and names.get(head), outputs[head]
    is_named = isinstance(names, list | tuple | np.ndarray) and len(names) == outputs
    return [str(name) for name in (names if is_named else range(outputs))]  # type: ignore[union-attr]


def class_counts(data: Data, head: str | None = None) -> np.ndarray:
    """How many training labels each class has."""
    target: Any = data.targets if head is None else data.targets[head]  # type: ignore[index]

    def labels(*example: Any) -> Any:
        return example[1] if head is None else example[1][head]

    def count(y: np.ndarray) -> np.ndarray:
        y = y.argmax(-1) if target.kind == "one_hot" else y
        return np.bincount(y[y >= 0].astype(int), minlength=target.outputs)[: target.outputs]

    if not is_stream(data.train):
        return count(labels(*data.train))
    stream = data.train.map(labels)
    stream = stream.unbatch() if None in stream.element_spec.shape.as_list() else stream
    stream = stream.take(_COUNTED_AT_ONCE) if is_endless(stream) else stream
    return sum(map(count, stream.batch(_COUNTED_AT_ONCE).as_numpy_iterator()), np.zeros(1))


class Scorer:
    """Computes SCORES of validation outputs on `data`, with scikit-learn."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self.positive_class = cache(self._positive_class)

    def scores(
        self, wanted: Mapping[str, tuple[Head, str]], seen: list[Arrays]
    ) -> dict[str, float]:
        """The `wanted` scores by name, from what was `seen` of each batch."""
        found = {}
        for metric, (head, name) in wanted.items():
            parts = zip(*(head.rows(batch) for batch in seen), strict=True)
            positive = self.positive_class(head.name)
            found[metric] = _score(name, head, positive != 0, *map(np.concatenate, parts))
        return found

    def _positive_class(self, head: str | None) -> int | None:
        """Which of two named classes F1 is about: the rarer. None where it is simply class 1."""
        targets = self._data.targets
        if head not in (targets if isinstance(targets, dict) else [None]):
            return None  # `model.targets` made it up
        names = [name.lower() for name in class_names(self._data, head)]
        if len(names) != 2 or names in _NO_AND_YES:
            return None
        counts = class_counts(self._data, head)
        return int(counts[1] <= counts[0])


def _score(
    name: str, head: Head, positive: bool, y: np.ndarray, output: np.ndarray, weights: np.ndarray
) -> float:
    """The AUC or F1 of arrays with a row for each example or step. Of two classes, the second is
    scored if `positive`. Of more, each is scored against the rest, and the mean is taken.
    """
    from scipy.special import softmax
    from sklearn.metrics import f1_score, roc_auc_score

    if not np.isfinite(output).all():
        return np.nan
    if head.is_exclusive:
        classes = np.arange(output.shape[1])
        truth = (y.argmax(1)[:, None] if y.shape[1] > 1 else y) == classes
        chosen = output.argmax(1)[:, None] == classes
        output = softmax(output.astype(float), 1) if head.gives_logits else output
        columns = [int(positive)] if len(classes) == 2 else classes.tolist()
    else:
        truth, chosen = y > 0.5, output > (0 if head.gives_logits else 0.5)
        columns = list(range(y.shape[1]))
        if head.kind == "binary" and not positive:
            truth, chosen, output = ~truth, ~chosen, -output
    counted = weights > 0
    truth, chosen, output, weights = (a[counted] for a in (truth, chosen, output, weights))
    if name == "f1":
        if head.is_exclusive and len(columns) > 1:
            truth, chosen = truth.argmax(1), chosen.argmax(1)
        else:
            truth, chosen = truth[:, columns], chosen[:, columns]
        mean = "binary" if len(columns) == 1 else "macro"
        return float(f1_score(truth, chosen, average=mean, sample_weight=weights, zero_division=0))
    if not (columns := [c for c in columns if 0 < truth[:, c].sum() < len(truth)]):
        raise InputError("the validation part has only one class, so it has no AUC.", ("data",))
    areas = [roc_auc_score(truth[:, c], output[:, c], sample_weight=weights) for c in columns]
    return float(np.mean(areas))

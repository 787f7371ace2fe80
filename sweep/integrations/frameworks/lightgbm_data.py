"""A trial's own copies of LightGBM's data sets.

Training frees a Dataset's rows, without which no model can resume on it, and leaves it with that
model's predictions and parameters. So a Dataset that a worker's trials share is never trained on.
"""

from typing import Any, Self

import lightgbm
import numpy as np

from sweep.integrations.frameworks.calls import refusal

_CONTENTS = ("label", "weight", "group", "position", "feature_name", "categorical_feature")


class Copies:
    """Copies each Dataset once, so that the copies refer to each other as the originals do.

    `adds_init_score` is for resuming, when LightGBM puts the model's predictions in the place of
    a Dataset's `init_score`, though the model was trained on top of that.
    """

    def __init__(self, adds_init_score: bool) -> None:
        self._adds_init_score = adds_init_score
        self._copies: dict[lightgbm.Dataset, lightgbm.Dataset] = {}

    def of(self, dataset: lightgbm.Dataset) -> lightgbm.Dataset:
        """The copy of `dataset`."""
        if dataset not in self._copies:
            self._copies[dataset] = self._copy(dataset)
        return self._copies[dataset]

    def _copy(self, dataset: Any) -> lightgbm.Dataset:
        reference = dataset.reference and self.of(dataset.reference)
        if dataset.used_indices is not None:
            return reference.subset(dataset.used_indices, dict(dataset.params or {}))
        if dataset.data is None:
            raise refusal(
                "a Dataset has been constructed and has freed its rows, which LightGBM needs to "
                "resume. Create it with free_raw_data=False."
            )
        copy = _Dataset(
            dataset.data,
            reference=reference,
            init_score=dataset.init_score,
            params=dataset.params,
            free_raw_data=False,
            **{name: getattr(dataset, name) for name in _CONTENTS},
        )
        copy.score_to_add = dataset.init_score if self._adds_init_score else None
        return copy


class _Dataset(lightgbm.Dataset):
    score_to_add: Any = None

    def construct(self) -> Self:
        super().construct()
        if self.score_to_add is not None:
            scores, self.score_to_add = (self.get_init_score(), self.score_to_add), None
            self.set_init_score(np.add(*(np.ravel(score, order="F") for score in scores)))
        return self

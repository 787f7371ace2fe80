"""The metrics that `compile()` states, each given logits or probabilities as it needs."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import keras
import numpy as np

from sweep.engine.heads import Head
from sweep.engine.variables import Tensor
from sweep.internals.keras import mask_of, overridden, set_mask, wrapped_function

_DISTANCES = (
    keras.metrics.KLDivergence,
    keras.metrics.MeanAbsoluteError,
    keras.metrics.MeanSquaredError,
    keras.metrics.RootMeanSquaredError,
)


class MetricForms:
    """Converts the outputs of `heads` for the metrics of `model`, which it has just built from the
    batch `x`, `y` and its `outputs`.

    `roc_heads` are those whose logits were given to a plain AUC, of which Keras makes nonsense. So
    there is no figure of Keras's to match, and the exact one can take its place.
    """

    def __init__(self, model: keras.Model, heads: list[Head], x: Any, y: Any, outputs: Any) -> None:
        self._conversions: dict[keras.Metric, Callable[[Tensor], Tensor]] = {}
        self.roc_heads: set[Head] = set()
        metrics = [leaf for metric in model.metrics for leaf in getattr(metric, "metrics", ())]
        flat = keras.tree.flatten(outputs)
        head_of = {id(flat[head.place]): head for head in heads if head.kind != "numbers"}

        def note(metric: keras.Metric, _: Tensor, output: Tensor, *__: Any, **___: Any) -> None:
            head, needs_logits = head_of.get(id(output)), _needs_logits(metric)
            if head and needs_logits not in (None, head.gives_logits):
                self._conversions[metric] = head.logits if needs_logits else head.probabilities
                if head.kind == "binary" and metric.get_config() == _plain_auc():
                    self.roc_heads.add(head)

        if metrics and head_of:
            with overridden(metrics, "update_state", lambda metric: partial(note, metric)):
                model.compute_metrics(x, y, outputs)

    def applied(self) -> AbstractContextManager[None]:
        """Within the block, each metric converts the outputs that it is given."""
        return overridden(list(self._conversions), "update_state", self._converting)

    def _converting(self, metric: keras.Metric) -> Callable[..., Any]:
        update, convert = metric.update_state, self._conversions[metric]

        def update_state(y_true: Tensor, y_pred: Tensor, *args: Any, **keys: Any) -> Any:
            set_mask(converted := convert(y_pred), mask_of(y_pred))
            return update(y_true, converted, *args, **keys)

        return update_state


@cache
def _plain_auc() -> dict[str, Any]:
    return keras.metrics.AUC(name="auc").get_config()


def _needs_logits(metric: keras.Metric) -> bool | None:
    """What a metric's own settings say that it takes. None leaves the output as it is."""
    if isinstance(metric, keras.metrics.MeanMetricWrapper):
        function, given = wrapped_function(metric)
        parameters = inspect.signature(function).parameters
        settings = {name: parameter.default for name, parameter in parameters.items()} | given
        settings |= function.get_config() if isinstance(function, keras.Loss) else {}
    else:
        settings = metric.get_config()
    if "from_logits" in settings:
        return settings["from_logits"] is True
    if keys := settings.keys() & {"threshold", "thresholds", "num_thresholds"}:
        stated = [settings[key] for key in keys - {"num_thresholds"}]
        cuts = np.array([cut for cut in stated if isinstance(cut, int | float | list | tuple)])
        return False if np.all((cuts > 0) & (cuts < 1)) else None  # 0 is a threshold for logits
    return False if isinstance(metric, _DISTANCES) else None

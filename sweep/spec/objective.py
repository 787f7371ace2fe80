"""What a study optimizes, and the one key by which values are ranked."""

import math
from dataclasses import dataclass
from typing import Literal

WORST = -math.inf  # the merit of no value at all
# The key that ranks results, where larger is better: first the shortfall from `require`, negated,
# and then the merit.
Standing = tuple[float, float]
UNSCORED: Standing = (WORST, WORST)


@dataclass(frozen=True)
class Objective:
    """A metric, and which way it improves."""

    metric: str
    sign: int  # 1 to maximize and -1 to minimize

    @property
    def direction(self) -> Literal["maximize", "minimize"]:
        return "maximize" if self.sign > 0 else "minimize"

    def merit(self, value: float | None) -> float:
        """The ranking key of a value of the metric: larger is better, and None or NaN is WORST."""
        return self.sign * value if value is not None and math.isfinite(value) else WORST

    def __str__(self) -> str:
        return f"{self.direction} {self.metric}"

"""A generated table of subscribers: who leaves, from three numbers and three categories.

Part of the answer is linear, part is a pairing of plan and region, and part is a curve.
"""

from typing import Any

import numpy as np
import pandas as pd

from sweep.data.tables import from_frame

REVISION = 1
ROWS = 8000
PLANS = ["basic", "family", "student", "premium"]
REGIONS = ["north", "east", "south", "west", "centre", "islands"]
PAYMENTS = ["card", "transfer", "invoice"]


def load() -> dict[str, Any]:
    """The table, split and prepared to predict `outcome`."""
    return from_frame(table(), target="outcome")


def table() -> pd.DataFrame:
    """The subscribers, one to a row. It is the same table every time."""
    random = np.random.default_rng(0)
    plan, region, payment = (random.integers(len(c), size=ROWS) for c in (PLANS, REGIONS, PAYMENTS))
    age = random.integers(18, 80, ROWS)
    months = random.exponential(24, ROWS).round()
    bill = random.lognormal(3.5, 0.4, ROWS).round(2)
    pairing = random.normal(0, 2, (len(PLANS), len(REGIONS)))
    curve = ((age - 49) / 14) ** 2 - 1.6
    logit = (bill - 36) / 10 - (months - 24) / 16 + payment - 1 + pairing[plan, region] + curve
    return pd.DataFrame(
        {
            "age": age,
            "months": months,
            "bill": np.where(random.random(ROWS) < 0.03, np.nan, bill),
            "plan": np.take(PLANS, plan),
            "region": np.take(REGIONS, region),
            "payment": np.take(PAYMENTS, payment),
            "outcome": np.where(logit + random.logistic(size=ROWS) > 0, "left", "stayed"),
        }
    )

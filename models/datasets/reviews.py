"""A generated table of hotel reviews: whether each guest would return, mostly from their words.

"not" turns the next word round, so a network that sees phrases beats one that counts words.
"""

from typing import Any

import numpy as np
import pandas as pd

from sweep.data.tables import from_frame

REVISION = 1
ROWS = 3000
THINGS = ["room", "bed", "breakfast", "staff", "view", "bathroom", "garden", "street", "coffee"]
GOOD = ["lovely", "clean", "pleasant", "excellent", "charming", "good"]
BAD = ["awful", "dirty", "noisy", "dreary", "shabby", "bad"]
ASIDES = ["We came by train.", "It rained all week.", "Our second visit.", "I was there for work."]


def load() -> dict[str, Any]:
    """The table, split and prepared to predict `verdict`."""
    return from_frame(table(), target="verdict", text="review")


def table() -> pd.DataFrame:
    """The reviews, one to a row. It is the same table every time."""
    random, rows = np.random.default_rng(0), []
    for _ in range(ROWS):
        is_happy, sentences = random.random() < 0.5, list(random.choice(ASIDES, random.integers(3)))
        for thing in random.choice(THINGS, random.integers(1, 5), replace=False):
            is_praise, is_denied = is_happy == (random.random() < 0.9), random.random() < 0.35
            word = random.choice(GOOD if is_praise != is_denied else BAD)
            sentences.append(f"The {thing} was {'not ' * is_denied}{word}.")
        nights = 1 + random.poisson(2.5 if is_happy else 2)
        review = " ".join(random.permutation(sentences))
        rows.append((review, nights, "again" if is_happy else "never"))
    return pd.DataFrame(rows, columns=["review", "nights", "verdict"])

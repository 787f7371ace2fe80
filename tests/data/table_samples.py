"""One small table, and ways to save and load it."""

import numpy as np
import pandas as pd

from sweep.data import tables


def people(rows=60):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "income": random.uniform(-500, 9000, rows).round(2),
            "city": random.choice(["Zürich", "Paris, TX", "Oslo"], rows),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.permutation(rows), "D"),
            "member": random.random(rows) < 0.5,
            "label": np.where(np.arange(rows) % 3, "no", "yes"),
        }
    )


def load(folder, content, name="t.csv", seed=0, **options):
    """`content` is a DataFrame, text or bytes; None loads the file that is already there."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tables.load({"path": name, "target": "label", **options}, folder, seed)


def assert_same_parts(first, second):
    for part in ("train", "validation", "test"):
        for ours, theirs in zip(first[part], second[part], strict=True):
            np.testing.assert_array_equal(ours, theirs)

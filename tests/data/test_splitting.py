import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep.data.splitting import split_rows

ROWS = st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1, max_size=40)
TEST = st.sampled_from([0, 0.15, 0.4])


def columns(rows):
    return [np.unique(column, return_inverse=True)[1] for column in np.transpose(rows)]


@given(ROWS, TEST, st.integers(0, 9))
def test_no_group_is_in_two_parts(rows, test, seed):
    strata, groups, _ = columns(rows)
    parts = split_rows(strata, 0.15, test, seed, groups)
    assert sorted(np.concatenate(list(parts.values()))) == list(range(len(rows)))
    counts = [len(set(groups[part])) for part in parts.values()]
    assert sum(counts) == groups.max() + 1
    assert counts[0] and (counts[1] or sum(counts) == 1) and (test or not counts[2])


@given(ROWS, TEST, st.booleans())
def test_each_part_is_later_than_the_one_before(rows, test, is_grouped):
    strata, groups, order = columns(rows)
    parts = split_rows(strata, 0.15, test, 0, groups if is_grouped else None, order)
    filled = [part for part in parts.values() if len(part)]
    for before, after in zip(filled, filled[1:], strict=False):  # noqa: RUF007
        assert order[before].max() < order[after].min()
    assert len(parts["train"]) and (test or not len(parts["test"]))
    if is_grouped:
        assert sum(len(set(groups[part])) for part in filled) == groups.max() + 1
    else:
        assert sum(map(len, filled)) == len(rows) and (len(filled) > 1) == (order.max() > 0)


def test_groups_keep_the_shares_and_the_classes():
    groups = np.repeat(np.arange(200), np.random.default_rng(0).integers(1, 9, 200))
    strata = (groups % 10 == 0).astype(int)
    parts = split_rows(strata, 0.2, 0.1, 0, groups)
    assert [len(p) / len(groups) for p in parts.values()] == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.01
    )
    assert [strata[p].mean() for p in parts.values()] == pytest.approx(
        [strata.mean()] * 3, abs=0.04
    )


def test_a_seed_gives_the_split_that_stored_studies_had():
    parts = split_rows(np.arange(12) % 2, 0.2, 0.2, 3)
    assert [part.tolist() for part in parts.values()] == [
        [0, 1, 4, 6, 9, 5, 3, 8],
        [11, 2],
        [7, 10],
    ]

"""Random networks on both routes, against plain Keras. tests/benchmarks runs hundreds."""

import pytest
from random_comparison import Comparison
from random_networks import ON_TENSORFLOW


@pytest.mark.parametrize("seed", [2, 4, 6, 7, 9, 10] if ON_TENSORFLOW else [2, 4, 7])
def test_both_routes_train_as_keras_does_on_the_fast_path(tmp_path, seed):
    comparison = Comparison(seed, tmp_path)
    assert comparison.through_model() == [], comparison.case
    assert comparison.through_fit() == [], comparison.case

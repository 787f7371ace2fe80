"""Each private name of TensorFlow still does its job."""

import pytest
from engine.engine_support import keras

from sweep.internals import tensorflow as internals

tf = internals.tf  # as the engine imports it


def test_an_unchecked_call_takes_flat_tensors_and_adds_the_captured_ones():
    offset, one, two = map(tf.constant, (10.0, 1.0, 2.0))
    function = tf.function(lambda d: {"sum": d["a"] - d["b"] + offset}, autograph=False)
    function = function.get_concrete_function({"a": one, "b": two})
    assert internals.call_unchecked(function, [two, one]) == function({"a": two, "b": one})


@pytest.mark.parametrize("kept_apart", [True, False])
def test_a_function_that_is_never_inlined_stays_out_of_its_callers_graph(kept_apart):
    wrap = internals.never_inlined if kept_apart else tf.function
    inner = wrap(lambda x: tf.sin(x))
    with internals.context.collect_graphs(optimized=True) as graphs:
        tf.function(lambda x: tf.cumsum(inner(x)), autograph=False)(tf.ones(2))
    kinds = [{node.op for node in graph.node} for graph in graphs]
    (caller,) = (found for found in kinds if "Cumsum" in found)
    assert ("Sin" not in caller) == kept_apart


def test_seeding_without_restart_keeps_the_kernels():
    def draw():
        return float(tf.random.normal((), seed=1))  # its kernel holds its state

    tf.random.set_seed(5)
    first, second = draw(), draw()
    tf.random.set_seed(5)
    assert draw() == first
    internals.set_seed_without_restart(5)
    with internals.keeping_kernels():
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(5)
    assert draw() == second


def test_seeding_without_restart_sets_the_seeds_that_set_seed_does():
    tf.random.set_seed(5)
    expected = tf.compat.v1.get_seed(None)
    tf.random.set_seed(6)
    internals.set_seed_without_restart(5)
    assert tf.compat.v1.get_seed(None) == expected


def test_only_stateful_draws_within_the_block_are_noted():
    with internals.noting_draws() as draws:
        keras.layers.Dense(2).build((None, 2))
        assert not draws
        tf.random.normal((), seed=1)
        tf.function(lambda: tf.random.uniform(()), autograph=False)()
    tf.random.truncated_normal(())
    assert draws == ["RandomStandardNormal", "RandomUniform"]

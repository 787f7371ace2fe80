"""Each private name of Keras still does its job."""

import copy

import numpy as np
import pytest
from engine.engine_support import keras

from sweep.internals import keras as internals

layers, X = keras.layers, np.array([[1.0, 0.0]], "float32")


def test_layers_are_found_at_any_depth_and_by_their_exact_class():
    inner, outer = layers.Dense(1), layers.Dense(1)
    wrapper = layers.TimeDistributed(inner)
    model = keras.Sequential([keras.Sequential([wrapper]), outer])
    assert internals.layers_of(model, layers.Dense) == [inner, outer]
    assert {model, wrapper} < set(internals.layers_of(model))
    assert not internals.layers_of(model, layers.Layer)


def test_functional_is_the_class_of_a_model_made_from_tensors():
    inputs = keras.Input((2,))
    assert type(keras.Model(inputs, layers.ReLU()(inputs))) is internals.Functional


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_probabilities_carry_their_logits(activation):
    np.testing.assert_array_equal(internals.logits_of(layers.Activation(activation)(X)), X)
    assert internals.logits_of(layers.ReLU()(X)) is None


def test_an_output_carries_its_mask():
    output = layers.Embedding(2, 1, mask_zero=True)(X)
    np.testing.assert_array_equal(internals.mask_of(output), [[True, False]])
    assert internals.mask_of(layers.ReLU()(X)) is None


@pytest.mark.parametrize("batch", [0, 2])
def test_a_profiling_callback_is_recognized(tmp_path, batch):
    callback = keras.callbacks.TensorBoard(tmp_path, profile_batch=batch)
    assert internals.is_profiling(callback) == bool(batch)


def test_automatic_names_go_on_from_earlier_counts():
    layers.ReLU()
    counts = copy.copy(internals.name_counts())
    name = layers.ReLU().name
    internals.set_name_counts(counts)
    assert layers.ReLU().name == name != layers.ReLU().name


def test_the_global_generator_holds_the_state_of_unseeded_draws():
    state = internals.global_seed_generator().state.numpy()
    first = float(keras.random.normal(()))
    internals.global_seed_generator().state.assign(state)
    assert float(keras.random.normal(())) == first != float(keras.random.normal(()))


def test_logs_become_flat_numbers():
    logs = internals.pythonify_logs({"outer": {"loss": keras.ops.ones(())}})
    assert logs == {"loss": 1} and type(logs["loss"]) is float


def test_arrays_are_checked_weighted_and_split_as_in_fit():
    x, y = np.zeros((4, 1)), np.array([0, 1, 1, 0])
    (inputs, _, weights), size = internals.adapt_arrays((x, y, None), None, 2, {0: 3.0})
    assert (np.asarray(inputs).dtype, size) == (np.float32, 2)
    np.testing.assert_array_equal(weights, [3, 1, 1, 3])
    with pytest.raises(ValueError, match="cardinality"):
        internals.adapt_arrays((x, y[1:], None), None, None, None)
    train, validation = internals.train_validation_split((x, y), 0.25)
    assert (list(train[1]), list(validation[1])) == ([0, 1, 1], [0])


def test_an_override_is_in_force_only_within_its_block():
    layer = layers.Rescaling(2.0)
    with internals.overridden([layer], "scale", lambda _: 3.0):
        assert layer(X)[0, 0] == 3
    with internals.overridden([layer], "call", lambda _: lambda x: -x):
        assert layer(X)[0, 0] == -1
    assert layer(X)[0, 0] == 2


def test_losses_are_kept_across_calls():
    model = keras.Sequential([keras.Input((2,)), layers.ActivityRegularization(l1=1.0)])
    model(X)
    with internals.keeping_losses(model):
        model(X)
    assert len(model.losses) == 2
    model(X)
    assert len(model.losses) == 1


def test_a_lambda_is_described_by_name():
    layer = layers.Lambda(lambda x: x)
    with internals.naming_lambdas(keras.Sequential([layer]), lambda function: "chosen"):
        assert layer.get_config()["function"] == "chosen"


def test_an_unseeded_draw_moves_the_generator_that_is_put_in_place():
    generator, outer = keras.random.SeedGenerator(1), internals.global_seed_generator()
    with internals.seeded_by(generator):
        keras.random.normal((1,))
    assert list(generator.state.numpy()) != [1, 0]
    assert internals.global_seed_generator() is outer


def test_a_wrapped_metric_shows_its_function_and_arguments():
    function, arguments = internals.wrapped_function(keras.metrics.BinaryAccuracy(threshold=0.3))
    assert (function, arguments) == (keras.metrics.binary_accuracy, {"threshold": 0.3})

"""A model loaded from a checkpoint's arrays gives the outputs that the trained one gave."""

import random
import threading

import numpy as np
import pytest
from engine_support import BACKEND, keras, only_tensorflow

# isort: split
import tensorflow as tf
from keras import layers

from sweep.engine.architecture import pack_architecture, pack_objects
from sweep.engine.exporting import write_model
from sweep.engine.probing import made_up_inputs
from sweep.engine.saving import checked_architecture, model_from, notes_in
from sweep.engine.unchecked import unchecked_model_from
from sweep.engine.variables import model_variables, values_of
from sweep.engine.warm_start import WarmStart
from sweep.errors import InputError, SweepError
from sweep.internals.keras import global_seed_generator, name_counts
from sweep.store.paths import StudyPaths
from sweep.store.weights import write_arrays

ROWS = np.random.default_rng(0).normal(3, 2, size=(8, 4)).astype("f4")
TEXT = np.array(["good fine", "bad awful é", "fine\ngreat", "awful poor"] * 2)[:, None]
CODES = np.array([[70], [5], [70], [900]] * 2)


def chain(x, *hidden):
    dtype = "string" if x.dtype.kind == "U" else x.dtype.name
    row = value = keras.Input(x.shape[1:], dtype=dtype)
    for layer in (*hidden, layers.Dense(2, name="last")):
        value = layer(value)
    return keras.Model(row, value), tf.constant(x)


def adapted(x, layer, *rest):
    layer.adapt(x)
    return chain(x, layer, *rest)


def words(text=TEXT):
    vectors = layers.TextVectorization(output_sequence_length=3, name="words")
    return adapted(text, vectors, layers.Embedding(12, 3, name="vectors"), layers.Flatten())


def feature_space():
    kinds = {"t": "string_categorical", "n": "float_normalized", "b": "float_discretized"}
    space, x = keras.utils.FeatureSpace(kinds), {"t": TEXT, "n": ROWS[:, :1], "b": ROWS[:, 1:2]}
    space.adapt(tf.data.Dataset.from_tensor_slices(x).batch(4))
    model = keras.Model(space.get_inputs(), layers.Dense(2)(space.get_encoded_features()))
    return model, {name: tf.constant(part) for name, part in x.items()}


def lora():
    model, x = chain(ROWS, layers.Dense(5))
    model.layers[1].enable_lora(2)
    return model, x


def shared_by_inner_models():
    shared = layers.Dense(4)
    return chain(ROWS, *(keras.Sequential([keras.Input((4,)), shared]) for _ in range(2)))


def stateful():
    row = keras.Input(batch_shape=(8, 4, 1))
    return keras.Model(row, layers.GRU(2, stateful=True)(row)), tf.constant(ROWS[..., None])


class Terse(layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.inner = layers.Dense(units)

    def call(self, x):
        return self.inner(x)


def cube(x):
    return x**3 / 50


class Noisy(layers.Layer):
    def __init__(self, **keys):
        super().__init__(**keys)
        self.seeds, self.generator = keras.random.SeedGenerator(), tf.random.Generator.from_seed(1)
        self.calls = [tf.Variable(0.0)]

    def call(self, x):
        self.calls[0].assign_add(1.0)
        x += keras.random.normal((4,)) + keras.random.normal((4,), seed=self.seeds)
        return x + tf.random.normal((4,)) + self.generator.normal((4,)) + self.calls[0]


class Reader(keras.Model):
    def __init__(self, **keys):
        super().__init__(**keys)
        self.words, self.last = layers.TextVectorization(output_mode="count"), layers.Dense(2)

    def call(self, x):
        return self.last(keras.ops.cast(self.words(x), "float32"))


def reader():
    model = Reader()
    model.words.adapt(TEXT)
    model(tf.constant(TEXT))
    return model, tf.constant(TEXT)


class Forgetful(layers.Layer):
    def __init__(self, factor=1.0, **keys):
        super().__init__(**keys)
        self.factor = factor

    def call(self, x):
        return x * self.factor

    def get_config(self):
        return {"name": self.name}


class Tied(layers.Layer):
    def __init__(self, embedding):
        super().__init__()
        self.embedding = embedding

    def call(self, x):
        return keras.ops.matmul(x, keras.ops.transpose(self.embedding.embeddings))


def tied():
    embedding = layers.Embedding(901, 3)
    return chain(CODES, embedding, layers.LSTM(3), Tied(embedding))


class Whole(keras.Model):
    def __init__(self, parts):
        super().__init__()
        self.parts = {"inner": parts[0], "rest": list(parts[1:])}

    def call(self, x):
        return self.parts["rest"][0](self.parts["inner"](x))


def made_of_parts():
    inner, x = words()
    model = Whole([inner, layers.Dense(2, lambda x: keras.ops.sin(x))])
    model(x)
    return model, x


BEYOND_KERAS = {"tied": tied, "parts": made_of_parts, "shared": shared_by_inner_models}
NETWORKS = BEYOND_KERAS | {
    "lambda_activation": lambda: chain(ROWS, layers.Dense(3, lambda x: keras.ops.sin(x))),
    "words": words,
    "tf_idf": lambda: adapted(
        TEXT, layers.TextVectorization(20, output_mode="tf_idf", pad_to_max_tokens=True)
    ),
    "strings": lambda: adapted(TEXT, layers.StringLookup(output_mode="one_hot")),
    "integers": lambda: adapted(CODES, layers.IntegerLookup(output_mode="multi_hot")),
    "bins": lambda: adapted(ROWS, layers.Discretization(num_bins=3, output_mode="count")),
    "statistics": lambda: adapted(ROWS, layers.Normalization()),
    "feature_space": feature_space,
    "functions": lambda: chain(
        ROWS, layers.Dense(3, cube), layers.Lambda(lambda x: keras.ops.sin(x))
    ),
    "lora": lora,
    "no_keywords": lambda: chain(ROWS, Terse(3), Terse(4)),
    "stateful": stateful,
    "reader": reader,
}


OF_TEXT = ("words", "tf_idf", "strings", "feature_space", "reader", "parts")


def trained(kind):
    if kind in OF_TEXT and BACKEND != "tensorflow":
        pytest.skip("only TensorFlow has tensors of text")
    model, x = NETWORKS[kind]()
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(1).normal(size=weight.shape))
    return model, x


def saved(model, x, rebuild=None):
    return checked_architecture(model, x, rebuild) | values_of(model_variables(model))


@pytest.mark.parametrize("kind", NETWORKS)
def test_what_loads_is_what_trained(kind, tmp_path):
    model, x = trained(kind)
    arrays, expected, file = saved(model, x), model(x), tmp_path / "m.keras"
    loaded = model_from(arrays)
    probe = made_up_inputs(loaded, notes_in(arrays)["inputs"])
    if kind in (*BEYOND_KERAS, "reader"):
        with pytest.raises(SweepError, match="get_config"):
            write_model(loaded, probe, file)
        assert not list(tmp_path.iterdir())
    else:
        exported = keras.models.load_model(file, **write_model(loaded, probe, file))
        np.testing.assert_allclose(exported(x), expected, 1e-4, 1e-4)
    np.testing.assert_array_equal(loaded(x), expected)


@pytest.mark.parametrize("kind", ["tf_idf", "feature_space", "lora", "reader"])
def test_pickled_layers_are_the_same_network(kind):
    model, x = trained(kind)
    np.testing.assert_array_equal(model_from(saved(model, x) | pack_objects(model))(x), model(x))


@only_tensorflow
def test_a_checkpoint_of_0_2_0_that_lost_its_vocabulary_is_rebuilt_or_refused():
    model, x = trained("words")
    arrays = pack_architecture(model) | values_of(model_variables(model))
    with pytest.raises(SweepError, match="what words was adapted to"):
        unchecked_model_from(arrays, None, False)
    rebuilt = unchecked_model_from(arrays, lambda: words()[0], False)
    np.testing.assert_array_equal(rebuilt(x), model(x))


@only_tensorflow
def test_the_check_leaves_no_trace_even_of_a_noisy_model():
    def state():
        values = {name: a.tolist() for name, a in values_of(model_variables(model)).items()}
        seeds = global_seed_generator().state.numpy().tolist()
        return values, seeds, dict(name_counts()), random.getstate(), np.random.get_state()[2]

    model, x = chain(ROWS, Noisy())
    model(x)
    before = state()
    loaded = model_from(saved(model, x))
    assert state() == before
    assert float(loaded.layers[1].calls[0]) == float(model.layers[1].calls[0]) > 0


def test_a_description_that_misleads_is_never_used():
    def build():
        return chain(ROWS, Forgetful(3.0))[0]

    model = build()
    arrays = saved(model, ROWS, build)
    with pytest.raises(SweepError, match="other outputs"):
        model_from(arrays)
    np.testing.assert_array_equal(model_from(arrays, build)(ROWS), model(ROWS))
    model.layers[1].factor = 5.0
    np.testing.assert_array_equal(model_from(saved(model, ROWS, build))(ROWS), model(ROWS))
    model.layers[1].lock = threading.Lock()
    with pytest.raises(InputError, match=r"other outputs.*lock.*get_config"):
        saved(model, ROWS, build)


@pytest.mark.parametrize(
    ("build", "first", "second"),
    [
        (words, TEXT, np.array([["poor poor new"], ["bad"]])),
        (lambda x: adapted(x, layers.Normalization(name="scale")), ROWS, ROWS * 9),
    ],
)
def test_a_warm_start_brings_what_was_adapted(build, first, second, tmp_path):
    if build is words and BACKEND != "tensorflow":
        pytest.skip("only TensorFlow has tensors of text")
    (source, x), (model, _) = build(first), build(second)
    write_arrays(tmp_path, saved(source, x))
    WarmStart(".", tmp_path, StudyPaths(tmp_path / "study")).apply(model)
    np.testing.assert_array_equal(model(x), source(x))
    np.testing.assert_array_equal(model_from(saved(model, x))(x), source(x))

"""A network, its data and its options, all drawn from one seed. It runs on any Keras backend."""

import random
from dataclasses import dataclass
from functools import partial

import keras
import numpy as np
from keras import layers, ops

from sweep.internals.keras import mask_of, set_mask

# On JAX, Keras's `fit` is no reference for a layer's metric, for masks in metrics, or for what a
# spectral or stateful layer updates. The engine takes no stream or `test_step` there.
ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
BATCH, STEPS, WORDS, WIDTH = 8, 5, 12, 4
EXCLUSIVE = ("classes", "one_hot", "soft")


class Penalized(layers.Layer):
    """Adds a loss, and reports it as a metric."""

    def __init__(self, **keys):
        super().__init__(**keys)
        self.supports_masking = True
        self.energy = keras.metrics.Mean(name=f"{self.name}_energy") if ON_TENSORFLOW else None

    def call(self, x):
        self.add_loss(0.1 * (energy := ops.mean(ops.square(x))))
        if self.energy:
            self.energy.update_state(energy)
        return x * 1.0


class Centred(layers.Layer):
    """Keeps a running mean and a count of steps."""

    def build(self, shape):
        self.mean = self.add_weight(shape=shape[-1:], initializer="zeros", trainable=False)
        self.steps = self.add_weight(shape=(), initializer="zeros", dtype="int32", trainable=False)

    def call(self, x, training=False):
        if training:
            self.steps.assign_add(1)
            mean = ops.stop_gradient(ops.mean(ops.reshape(x, (-1, x.shape[-1])), 0))
            self.mean.assign(self.mean + (mean - self.mean) / ops.cast(self.steps + 1, "float32"))
        return x - self.mean


class Tied(layers.Layer):
    """A dense layer, and then the transpose of its kernel."""

    def build(self, shape):
        self.inner = layers.Dense(3, "tanh")
        self.inner.build(shape)

    def call(self, x):
        return ops.matmul(self.inner(x), ops.transpose(self.inner.kernel))


class Unmarked(layers.Layer):
    """Gives probabilities by plain arithmetic, so that Keras does not know their logits."""

    def __init__(self, exclusive, **keys):
        super().__init__(**keys)
        self.exclusive, self.supports_masking = exclusive, True

    def call(self, x):
        odds = ops.exp(x)
        return odds / (ops.sum(odds, -1, keepdims=True) if self.exclusive else 1 + odds)


class Remasked(layers.Layer):
    """Masks its first input where the second is 0, since some layers lose the mask."""

    def call(self, inputs):
        return inputs[0] * 1.0

    def compute_mask(self, inputs, previous_mask):
        return ops.not_equal(inputs[1], 0)


class Tested(keras.Model):
    """Validates on weaker inputs."""

    __test__ = False

    def test_step(self, batch):
        x, *rest = batch
        return super().test_step((_halved(x), *rest))


def _halved(x):
    return x / 2 if keras.backend.is_float_dtype(x.dtype) else x


def squashed(x):
    return x / (1 + ops.abs(x))


def _late(x):
    dense = layers.Dense(WIDTH, "tanh")
    x = dense(x)
    dense.kernel.regularizer = keras.regularizers.L1(0.01)
    dense.bias.constraint = keras.constraints.NonNeg()
    return x


def _lora(x):
    dense = layers.Dense(WIDTH, "tanh")
    x = dense(x)
    dense.enable_lora(2)
    return x


def _shared(x):
    dense = layers.Dense(x.shape[-1], "tanh", activity_regularizer=keras.regularizers.L2(0.01))
    return dense(dense(x))


def _merged(kind):
    return lambda x: kind()([layers.Dense(WIDTH)(x), layers.Dense(WIDTH, "tanh")(x)])


def _nested(x):
    inner = [keras.Input(x.shape[1:]), layers.Dense(WIDTH, "elu"), layers.BatchNormalization()]
    return keras.Sequential(inner)(x)


def _layer(kind, *arguments, **keys):
    return lambda x: kind(*arguments, **keys)(x)


ANYWHERE = {
    "relu": _layer(layers.Dense, WIDTH + 2, "relu"),
    "gelu": _layer(layers.Dense, WIDTH, "gelu", use_bias=False),
    "own activation": _layer(layers.Dense, WIDTH, squashed),
    "frozen": _layer(layers.Dense, WIDTH, "tanh", trainable=False),
    "regularized": _layer(layers.Dense, WIDTH, kernel_regularizer="l2", bias_regularizer="l1"),
    "constrained": _layer(layers.Dense, WIDTH, kernel_constraint="unit_norm"),
    "batch norm": _layer(layers.BatchNormalization, momentum=0.7),
    "layer norm": _layer(layers.LayerNormalization),
    "noise": _layer(layers.GaussianNoise, 0.3, seed=1),
    "gaussian dropout": _layer(layers.GaussianDropout, 0.2, seed=2),
    "add_loss": _layer(Penalized),
    "late": _late,
    "lora": _lora,
    "shared": _shared,
    "nested": _nested,
    "add": _merged(layers.Add),
    "multiply": _merged(layers.Multiply),
    "maximum": _merged(layers.Maximum),
    "concatenate": _merged(layers.Concatenate),
}
UNMASKED = {
    "state": _layer(Centred),
    "tied": _layer(Tied),
    "spectral": lambda x: layers.SpectralNormalization(layers.Dense(WIDTH, "tanh"))(x),
    "group norm": _layer(layers.GroupNormalization, 1),
    "prelu": _layer(layers.PReLU),
}
RECURRENT = {
    "lstm": _layer(layers.LSTM, WIDTH, return_sequences=True),
    "gru": _layer(layers.GRU, WIDTH, return_sequences=True),
    "both ways": lambda x: layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True))(x),
    "attention": lambda x: layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True),
    "dot attention": lambda x: layers.Attention(use_scale=True)([x, x]),
}
ALONG = {
    "causal": _layer(layers.Conv1D, WIDTH, 2, padding="causal", dilation_rate=2),
    "separable": _layer(layers.SeparableConv1D, WIDTH, 3, padding="same"),
    "pool 1d": _layer(layers.AveragePooling1D, 2, 1, "same"),
    "distributed": lambda x: layers.TimeDistributed(layers.Dense(WIDTH, "tanh"))(x),
}
SPATIAL = {
    "conv": _layer(layers.Conv2D, WIDTH, 3, padding="same", activation="relu"),
    "strided": _layer(layers.Conv2D, WIDTH, (2, 3), 2, "same", activation="tanh"),
    "dilated": _layer(layers.Conv2D, WIDTH, 2, padding="same", dilation_rate=2),
    "depthwise": _layer(layers.DepthwiseConv2D, 3, padding="same"),
    "transposed": _layer(layers.Conv2DTranspose, 2, 2, padding="same"),
    "max pool": _layer(layers.MaxPooling2D, padding="same"),
    "mean pool": _layer(layers.AveragePooling2D, 2, padding="same"),
    "channel dropout": _layer(layers.SpatialDropout2D, 0.2, seed=3),
}
BLOCKS = ANYWHERE | UNMASKED | RECURRENT | ALONG | SPATIAL


@dataclass
class Output:
    """One head. Its `form` is logits, marked or unmarked."""

    name: str
    kind: str
    form: str
    classes: int

    @property
    def width(self):
        return 1 if self.kind == "binary" else self.classes

    def __call__(self, x):
        exclusive = self.kind in EXCLUSIVE
        if self.form == "unmarked":
            return Unmarked(exclusive, name=self.name)(layers.Dense(self.width)(x))
        activation = ("softmax" if exclusive else "sigmoid") if self.form == "marked" else None
        return layers.Dense(self.width, activation, name=self.name)(x)

    def labels(self, generator, shape):
        if self.kind == "numbers":
            return generator.normal(size=(*shape, self.width)).astype("float32")
        if self.kind == "flags":
            return generator.integers(2, size=(*shape, self.width)).astype("float32")
        if self.kind == "soft":
            return generator.dirichlet(np.ones(self.width), shape).astype("float32")
        cycle = [*range(count := 2 if self.kind == "binary" else self.width), 0]
        numbers = generator.permutation(np.resize(cycle, np.prod(shape))).reshape(shape)
        if self.kind == "binary" and len(shape) > 1:
            return numbers[..., None]  # or Keras takes the steps for flags, which it cannot mask
        return np.eye(count, dtype="float32")[numbers] if self.kind == "one_hot" else numbers

    def loss(self, is_stated):
        """What the engine should infer, or a variation on it for `compile`."""
        if self.kind == "numbers":
            return keras.losses.Huber() if is_stated else keras.losses.MeanSquaredError()
        keys = {"from_logits": self.form == "logits"}
        if self.kind == "classes":
            return keras.losses.SparseCategoricalCrossentropy(**keys)
        keys["label_smoothing"] = 0.1 * is_stated
        if self.kind in EXCLUSIVE:
            return keras.losses.CategoricalCrossentropy(**keys)
        return keras.losses.BinaryCrossentropy(**keys)

    def figure(self):
        """The name and function of the metric that the engine should infer."""
        if self.kind == "numbers":
            return "abs_error", keras.metrics.mean_absolute_error
        if self.kind == "classes":
            return "accuracy", keras.metrics.sparse_categorical_accuracy
        if self.kind in EXCLUSIVE:
            return "accuracy", keras.metrics.categorical_accuracy
        cut = 0.0 if self.form == "logits" else 0.5
        return "accuracy", partial(keras.metrics.binary_accuracy, threshold=cut)

    def metrics(self, is_stepwise, converted):
        """As a user might state them. If `converted`, those that need probabilities get them."""
        if self.kind == "numbers":
            return [keras.metrics.MeanAbsoluteError(name="mae")]
        if self.kind == "classes":
            return ["accuracy", keras.metrics.SparseTopKCategoricalAccuracy(2, name="top")]
        kinds = {"recall": keras.metrics.Recall, "roc": keras.metrics.AUC}
        if self.kind == "soft" or is_stepwise:
            kinds = {"brier": keras.metrics.MeanSquaredError}
        if self.kind in EXCLUSIVE:
            kinds["accuracy"] = keras.metrics.CategoricalAccuracy
        else:
            kinds["accuracy"] = keras.metrics.BinaryAccuracy
        if converted and self.form == "logits":
            kinds = {name: _converting(kind, self.probabilities) for name, kind in kinds.items()}
        return [kind(name=name) for name, kind in kinds.items()]

    def probabilities(self, output):
        if self.form != "logits":
            return output
        return (ops.softmax if self.kind in EXCLUSIVE else ops.sigmoid)(output)


def _converting(kind, convert):
    class Converting(kind):
        def update_state(self, y_true, y_pred, sample_weight=None):
            converted = convert(y_pred)
            set_mask(converted, mask_of(y_pred))
            return super().update_state(y_true, converted, sample_weight)

    return Converting


class Case:
    """All the choices that follow from `seed`. JAX leaves a few out, and has the others alike."""

    def __init__(self, seed):
        dice = random.Random(seed)

        def chance(share):
            return dice.random() < share

        self.seed = seed
        self.input = dice.choices(["rows", "images", "series", "words"], [9, 4, 3, 3])[0]
        self.is_stateful = self.input == "series" and chance(0.3) and ON_TENSORFLOW
        self.is_stepwise = self.input in ("series", "words") and chance(0.4)
        self.is_stepwise &= ON_TENSORFLOW or self.input != "words"
        self.is_stream = chance(0.15) and not self.is_stateful and ON_TENSORFLOW
        self.varies = chance(0.4) and self.input == "words" and ON_TENSORFLOW
        self.is_stream |= self.varies
        own = {"images": SPATIAL, "series": RECURRENT | ALONG, "words": RECURRENT}.get(self.input)
        common = ANYWHERE if self.input == "words" else ANYWHERE | UNMASKED
        self.blocks = dice.sample(list(common), dice.randint(0, 2))
        self.blocks += dice.sample(list(own), 1 + chance(0.3)) if own else []
        dice.shuffle(self.blocks)
        self.blocks = [block for block in self.blocks if ON_TENSORFLOW or block != "spectral"]
        self.outputs = []
        for name in ["first", "second"][: 1 + chance(0.2)]:
            kind = dice.choice([*EXCLUSIVE, "classes", "binary", "binary", "flags", "numbers"])
            form = dice.choice(["logits", "marked", "unmarked"]) if kind != "numbers" else "logits"
            self.outputs.append(Output(name, kind, form, dice.randint(2 + (kind == "flags"), 4)))
        if {output.kind for output in self.outputs} == {"soft", "numbers"}:
            del self.outputs[1]  # one `task` cannot describe both
        self.states = dice.choice(["nothing", "nothing", "loss", "metrics", "both"])
        self.tests_itself = chance(0.12) and ON_TENSORFLOW
        self.has_weights = chance(0.25)
        self.sizes = [BATCH * 2 + dice.choice([0, 1, 5]) * (not self.is_stateful) for _ in "tv"]
        self.resumes, self.is_stacked = chance(0.3), chance(0.3)
        self.is_stacked &= not (self.is_stateful or RECURRENT.keys() & self.blocks)

        optimizer = dice.choice(["sgd", "momentum", "adagrad", "rmsprop", "adam", "adamw"])
        rate = 0.05 if optimizer in ("sgd", "momentum", "adagrad") else 0.01
        self.params = {"case": seed, "batch_size": BATCH, "optimizer": optimizer, "lr": rate}
        schedule = {
            "schedule": dice.choice(["staircase", "half_life", "cosine"]),
            "decay_epochs": 1,
        }
        has_classes = [output.kind for output in self.outputs] in (["classes"], ["binary"])
        for share, fits, more in [
            (0.3, True, {"l2": 0.01}),
            (0.3, True, {"clip_norm": 0.3}),
            (0.5, optimizer == "rmsprop", {"momentum": 0.5}),
            (1.0, optimizer == "adamw", {"weight_decay": 0.3}),
            (0.3, not self.is_stream, schedule),
            (
                0.5,
                has_classes and not (self.has_weights or self.is_stepwise),
                {"class_weight": dice.choice(["balanced", {0: 0.5, 1: 3.0}])},
            ),
        ]:
            self.params |= more if chance(share) and fits else {}

    def __repr__(self):
        return " ".join(k if v is True else f"{k}={v}" for k, v in vars(self).items() if v)

    def for_each(self, value):
        """`value(output)` for the only output, or a dict of them for several."""
        values = {output.name: value(output) for output in self.outputs}
        return values if len(values) > 1 else values["first"]

    def arrays(self, part):
        """The x, y and perhaps weights of part 0 or 1, with zeros after each example's words."""
        generator, count = np.random.default_rng([self.seed, part]), self.sizes[part]
        if self.input == "words":
            x = generator.integers(1, WORDS, (count, STEPS), "int32")
            x *= np.arange(STEPS) < generator.integers(2, STEPS + 1, (count, 1))
        else:
            shape = {"rows": (6,), "images": (6, 5, 2), "series": (STEPS, 3)}[self.input]
            x = generator.normal(size=(count, *shape)).astype("float32")
        shape = (count, STEPS) if self.is_stepwise else (count,)
        y = self.for_each(lambda output: output.labels(generator, shape))
        weights = generator.uniform(0.1, 2, shape).astype("float32")
        return (x, y, weights) if self.has_weights else (x, y)

    def cut(self, arrays, rows):
        """These `rows` of `arrays`, or one row. If lengths vary, only as long as the longest."""
        x, *rest = keras.tree.map_structure(lambda array: array[rows], arrays)
        if not self.varies:
            return x, *rest
        steps = (*[slice(None)] * np.ndim(rows), slice(np.count_nonzero(x, -1).max()))
        if self.is_stepwise:
            rest = keras.tree.map_structure(lambda array: array[steps], rest)
        return x[steps], *rest

    def stream(self, arrays, rows):
        """A data set of a `cut` for each item that `rows()` gives."""
        import tensorflow as tf

        first = next(iter(rows()))
        batched = np.ndim(first)

        def spec(array, varies):
            loose = batched + (self.varies and varies)
            return tf.TensorSpec([None] * loose + list(array.shape[loose:]), array.dtype)

        x, *rest = self.cut(arrays, first)
        rest = keras.tree.map_structure(lambda array: spec(array, self.is_stepwise), rest)
        return tf.data.Dataset.from_generator(
            lambda: (self.cut(arrays, item) for item in rows()),
            output_signature=(spec(x, True), *rest),
        )

    def network(self):
        """The model, not yet compiled."""
        if self.input == "words":
            inputs = keras.Input((None if self.varies else STEPS,), dtype="int32")
            x = layers.Embedding(WORDS, WIDTH, "glorot_uniform", mask_zero=True)(inputs)
        else:
            size = BATCH if self.is_stateful else None
            x = inputs = keras.Input(self.arrays(0)[0].shape[1:], size)
        if self.is_stateful:
            x = layers.GRU(WIDTH, return_sequences=True, stateful=True)(x)
        for block in self.blocks:
            x = BLOCKS[block](x)
        if self.input == "words":
            x = Remasked()([x, inputs])
        if not self.is_stepwise:
            x = (layers.GlobalAveragePooling1D if self.input == "words" else layers.Flatten)()(x)
        model = Tested if self.tests_itself else keras.Model
        return model(inputs, self.for_each(lambda output: output(x)))

    def stated(self, converted=False):
        """The arguments that the user gives to `compile`."""
        keys = {}
        if self.states in ("loss", "both"):
            keys["loss"] = self.for_each(lambda output: output.loss(True))
            if len(self.outputs) > 1:
                keys["loss_weights"] = {"first": 0.5, "second": 2.0}
        if self.states in ("metrics", "both"):
            metrics = self.for_each(lambda output: output.metrics(self.is_stepwise, converted))
            keys["weighted_metrics" if self.seed % 2 else "metrics"] = metrics
        return keys


def load(case):
    case = Case(case)

    def part(number):
        arrays = case.arrays(number)
        return case.stream(arrays, lambda: range(case.sizes[number])) if case.is_stream else arrays

    task = "classify" if any(output.kind == "soft" for output in case.outputs) else None
    return {"train": part(0), "validation": part(1), "task": task, "batched": False}


def build(data, case):
    case = Case(case)
    model = case.network()
    if stated := case.stated():
        model.compile(**stated)
    return model

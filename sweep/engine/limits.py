"""What the engine cannot train, and the batch size that a network may insist on."""

from typing import Any

import keras

from sweep.data.arrays import leaves
from sweep.data.loading import Data
from sweep.data.splits import is_stream
from sweep.errors import InputError
from sweep.internals.keras import layers_of, stated_loss_weights


def check_trainable(model: Any) -> None:
    """Refuses what `build` returned, unless the engine can train it as Keras would."""
    if not isinstance(model, keras.Model):
        raise InputError(f"build must return a keras.Model, not {type(model).__name__}.")
    if stated_loss_weights(model) is not None and model.loss is None:
        raise InputError("compile() has loss_weights but no loss to weigh. Give it `loss` too.")
    cure = "Train it in a `function` with sweep.keras.fit"
    if overrides(model, "train_step"):
        raise InputError(f"the engine would ignore this model's train_step. {cure}.")
    if overrides(model, "test_step") and keras.backend.backend() == "jax":
        raise InputError(f"on JAX the engine cannot run this model's test_step. {cure}.")
    if model.compute_dtype == "float16":
        raise InputError(f"float16 needs loss scaling. {cure}, or use mixed_bfloat16.")
    if any(weight.overwrite_with_gradient for weight in model.weights):
        raise InputError(f"float8 needs Keras's own optimizers. {cure}.")


def overrides(model: keras.Model, method: str) -> bool:
    """Whether the model has a `method` of its own in place of Keras's."""
    return getattr(getattr(model, method), "__func__", None) is not getattr(keras.Model, method)


def stateful_batch_size(model: keras.Model) -> int | None:
    """The batch size that the model's stateful recurrent layers hold a state for, if it has any."""
    for layer in layers_of(model):
        if isinstance(layer, keras.layers.RNN) and layer.stateful:
            if layer.states is None:
                raise InputError(
                    f"the stateful layer {layer.name} does not know its batch size. Start with "
                    "keras.Input(shape, batch_size=N), or call the model on a batch in `build`."
                )
            return keras.tree.flatten(layer.states)[0].shape[0]
    return None


def stated_batch_size(model: keras.Model) -> int | None:
    """The batch size in the shape of the model's inputs, if there is one."""
    inputs = getattr(model, "inputs", None)
    return inputs[0].shape[0] if inputs else None


def check_whole_batches(data: Data, size: int, asked: int) -> None:
    """Refuses data, or a batch size that was `asked` for, that does not suit a stateful network
    with this batch `size`.
    """
    if asked != size:
        raise InputError(
            f"this is {asked}, but the stateful layers are built for {size}. Leave it out.",
            ("params", "batch_size"),
        )
    for name in ("train", "validation", "test"):
        part = getattr(data, name)
        if part is not None and not is_stream(part) and (count := len(leaves(part[0])[0])) % size:
            raise InputError(
                f"{name} has {count} examples, but stateful layers need whole batches "
                f"of {size}. Return {count - count % size or size} from load().",
                ("data",),
            )

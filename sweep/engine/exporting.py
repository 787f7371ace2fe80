"""Writing a model to a `.keras` file, which is kept only if it loads and gives the same outputs."""

import errno
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import keras

from sweep.engine.adapted import adaptable_layers, as_arguments, is_empty, learned_by
from sweep.engine.architecture import own_code, pickled, taken_by
from sweep.engine.probing import cause_of, difference, undisturbed
from sweep.errors import SweepError
from sweep.internals.keras import layers_of, lookup_of, overridden
from sweep.store.files import replacing

_LAMBDA = "<lambda>"


def write_model(model: keras.Model, x: Any, path: Path) -> dict[str, Any]:
    """Writes `model` to `path`, and checks the file on the batch `x`.

    Returns the arguments that `keras.models.load_model` needs beside the path.
    """
    for layer in layers_of(model):
        if isinstance(layer, keras.Model):
            layer.compiled = False  # its losses would have to be importable wherever it is loaded
    code = own_code(model)
    named = {name: part for name, part in code.items() if name != _LAMBDA}
    needs = {"custom_objects": named} if named else {}
    arguments = needs | ({"safe_mode": False} if _LAMBDA in code else {})
    with replacing(path) as aside, warnings.catch_warnings(), undisturbed():
        warnings.simplefilter("ignore")  # guesses at what is about to be tried
        if problem := _tried(model, x, aside, arguments, nullcontext()):
            if not _tried(model, x, aside, arguments, _portable(model)):
                return arguments
            raise SweepError(
                f"Keras cannot keep this network in a file. {problem} Each class of your own needs "
                "a get_config that returns all its arguments. The trial's model() works without."
            )
    return arguments


def _tried(
    model: keras.Model, x: Any, path: Path, arguments: dict[str, Any], manner: Any
) -> str | None:
    """Saves the model within the context `manner`, loads it, and returns what is wrong with it."""
    try:
        with manner:
            model.save(path)
        copy = keras.models.load_model(path, **arguments)
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT):
            raise  # the disk's fault, and not the network's
        return cause_of(error)
    return difference(model, copy, x) or _lost_vocabulary(model, copy)


def _lost_vocabulary(model: keras.Model, copy: keras.Model) -> str | None:
    for ours, theirs in zip(adaptable_layers(model), adaptable_layers(copy), strict=False):
        if learned_by(ours) | {"name": ""} != learned_by(theirs) | {"name": ""}:
            return f"Once loaded, {ours.name} has lost what it was adapted to."
    return None


@contextmanager
def _portable(model: keras.Model) -> Iterator[None]:
    """Within the block, Keras writes vocabularies, lambdas and layers in forms that it can read."""
    with ExitStack() as changes:

        def change(layer: Any, **attributes: Any) -> None:
            for name, value in attributes.items():
                changes.enter_context(overridden([layer], name, {layer: value}.get))

        for layer in layers_of(model):
            # Keras's own file of words splits one at a line break, and cannot pad idf weights.
            if lookup_of(layer) is layer and not is_empty(layer):
                change(layer, **as_arguments(learned_by(layer)))
            if not type(layer).__module__.startswith("keras."):
                change(layer, get_config=partial(_config_of, layer))
            for name, value in list(vars(layer).items()):
                if inspect.isfunction(value) and value.__name__ == _LAMBDA:
                    change(layer, **{name: _self_contained(value)})
        yield


def _config_of(layer: Any) -> dict[str, Any]:
    with overridden([layer], "get_config", lambda _: MethodType(type(layer).get_config, layer)):
        return taken_by(type(layer), layer.get_config())  # which looks at itself, so put it back


def _self_contained(function: Callable[..., Any]) -> Callable[..., Any]:
    """A lambda that does the same and needs no globals, since Keras keeps only its bytecode."""
    if inspect.signature(function).parameters.keys() & {"mask", "training"}:
        return function  # Keras passes these only to a function that names them
    code = (lambda *a, **k: __import__("pickle").loads(bytes.fromhex("?"))(*a, **k)).__code__
    constants = tuple(pickled(function).hex() if c == "?" else c for c in code.co_consts)
    return FunctionType(code.replace(co_consts=constants), {})

"""The `model` trainer, as far as it can go without TensorFlow. The engine does the rest."""

import ast

from sweep.engine import options
from sweep.errors import InputError
from sweep.extras import require_tensorflow
from sweep.spec.file import SweepFile
from sweep.spec.schema import Spec
from sweep.usercode.description import Description, find_function, literal_defaults
from sweep.usercode.importing import builtin_folder, qualified
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer


def describe(file: SweepFile) -> Description:
    """Checks the sweep file's `model`, and finds its files and defaults without importing it."""
    spec = file.spec
    assert spec.model is not None
    if spec.cluster is None:
        require_tensorflow()
    description = Description.of(file)
    tree = description.add_reference(spec.model, "build", "model")
    build = find_function(tree, qualified(spec.model, "build").rpartition(":")[2])
    own = _own_parameters(build, spec) if build else set()
    description.defaults = {k: v for k, v in options.DEFAULTS.items() if k not in own}
    if tree and build:
        description.defaults |= literal_defaults(build, tree)
    description.may_differ_in_stack = options.MAY_DIFFER_IN_STACK - own
    description.mutable = options.MUTABLE
    _add_data(description, spec)
    options.check(spec, own)
    return description


def preload(setup: Setup) -> None:
    """Imports TensorFlow, and reads the data if that is safe before workers are forked."""
    from sweep.engine.preload import preload

    preload(setup)


def create(setup: Setup) -> Trainer:
    """Makes the engine's trainer in a worker."""
    require_tensorflow()
    from sweep.engine.trainer import ModelTrainer

    return ModelTrainer(setup)


def _own_parameters(build: ast.FunctionDef, spec: Spec) -> set[str]:
    positional = [*build.args.posonlyargs, *build.args.args]
    own = {argument.arg for argument in (*positional[1:], *build.args.kwonlyargs)}
    options.check_names(spec, own, takes_any=build.args.kwarg is not None)
    return own


def _add_data(description: Description, spec: Spec) -> None:
    data = {"name": spec.data} if isinstance(spec.data, str) else spec.data or {}
    name, path = data.get("name"), data.get("path")
    if isinstance(name, str) and ":" in name:
        description.add_reference(name, "load", "data")
    elif isinstance(name, str) and "." in name:
        cure = f"{name}:load" if name.endswith(".py") else f"{{path: {name}, target: COLUMN}}"
        raise InputError(f"a file is written `data: {cure}`.", ("data",))
    elif isinstance(name, str):
        description.add_builtin(name, builtin_folder() / "datasets", "load", "data")
    if isinstance(path, str):
        found = description.existing(path, "data")
        for file in sorted(found.glob("[!.]*")) if found.is_dir() else [found]:
            if file.is_file():
                description.add_file(file)

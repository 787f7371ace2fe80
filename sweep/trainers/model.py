"""The `model` trainer, as far as it can go without a backend. The engine does the rest."""

import ast

from sweep.data.loaders import is_image_folder, name_and_options
from sweep.engine import options
from sweep.engine.backends.importing import import_for_training
from sweep.errors import InputError
from sweep.extras import installed_backend
from sweep.models import pretrained
from sweep.spec.file import SweepFile
from sweep.spec.schema import Spec
from sweep.usercode.description import Description, find_function, literal_defaults
from sweep.usercode.fingerprints import fingerprint_bytes
from sweep.usercode.importing import builtin_folder, qualified
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer

_BASE_WEIGHTS = "the cached ImageNet weights"


def describe(file: SweepFile) -> Description:
    """Checks the sweep file's `model`, and finds its files and defaults without importing it."""
    spec = file.spec
    assert spec.model is not None
    if spec.cluster is None:
        installed_backend(spec.backend)
    description = Description.of(file)
    tree = description.add_reference(spec.model, "build", "model")
    build = find_function(tree, qualified(spec.model, "build").rpartition(":")[2])
    own = _own_parameters(build, spec) if build else set()
    description.defaults = {k: v for k, v in options.DEFAULTS.items() if k not in own}
    if tree and build:
        description.defaults |= literal_defaults(build, tree)
    description.may_differ_in_stack = options.MAY_DIFFER_IN_STACK - own
    description.mutable, description.engine = options.MUTABLE, options.REVISION
    _add_data(description, file)
    if _is_pretrained(spec):  # trials on random weights must not be ranked with later ones
        weights = pretrained.cached_weights()
        description.fingerprints[_BASE_WEIGHTS] = fingerprint_bytes(weights) if weights else ""
    options.check(spec, own)
    return description


def preload(setup: Setup) -> None:
    """Imports the backend, and reads the data if that is safe before workers are forked."""
    from sweep.engine.preload import preload

    preload(setup)


def create(setup: Setup) -> Trainer:
    """Makes the engine's trainer in a worker."""
    import_for_training(setup.spec)
    from sweep.data.imbalance import ADVICE
    from sweep.engine.folds import FoldTrainer
    from sweep.engine.trainer import ModelTrainer

    trainer = FoldTrainer(setup) if setup.spec.folds else ModelTrainer(setup)
    if any(name.endswith(("_auc", "_f1")) for name in setup.spec.ranked_names):  # as advised
        trainer.notes = tuple(note for note in trainer.notes if not note.endswith(ADVICE))
    if _is_pretrained(setup.spec):
        trainer.notes += pretrained.notes()
    return trainer


def _is_pretrained(spec: Spec) -> bool:
    return qualified(spec.model or "", "build") == "sweep.models.transfer:build"


def _own_parameters(build: ast.FunctionDef, spec: Spec) -> set[str]:
    positional = [*build.args.posonlyargs, *build.args.args]
    own = {argument.arg for argument in (*positional[1:], *build.args.kwonlyargs)}
    options.check_names(spec, own, takes_any=build.args.kwarg is not None)
    return own


def _add_data(description: Description, file: SweepFile) -> None:
    name, given = name_and_options(data := file.spec.data or {})
    path = given.get("path")
    if isinstance(name, str) and ":" in name:
        description.add_reference(name, "load", "data")
    elif isinstance(name, str) and "." in name:
        cure = f"{name}:load" if name.endswith(".py") else f"{{path: {name}, target: COLUMN}}"
        raise InputError(f"a file is written `data: {cure}`.", ("data",))
    elif isinstance(name, str):
        description.add_builtin(name, builtin_folder() / "datasets", "load", "data")
    if not isinstance(path, str):
        return
    found = description.existing(path, "data")
    if is_image_folder(data, file.base):
        if file.study.resolve().is_relative_to(found.resolve()):
            cause = "the study would lie among the images. Give the classes a folder of their own."
            raise InputError(cause, ("data", "path"))
        description.add_file(found)
        return
    for each in sorted(found.glob("[!.]*")) if found.is_dir() else [found]:
        if each.is_file():
            description.add_file(each)

"""The `command` trainer: any program, given its parameters as arguments and read by its output."""

import os
import re
import shutil
from pathlib import Path
from random import Random

from sweep.errors import InputError
from sweep.search.schedulers.catalogue import scheduler_of
from sweep.spec.drawing import draw_allowed
from sweep.spec.file import SweepFile
from sweep.spec.schema import Spec
from sweep.trainers.command.config import Config
from sweep.trainers.command.output import line_reader
from sweep.trainers.command.ranks import RankTrainer
from sweep.trainers.command.template import Template, script_and_arguments
from sweep.trainers.command.trainer import CommandTrainer, environment
from sweep.usercode import importing
from sweep.usercode.description import Description, text_choices
from sweep.usercode.project import is_source
from sweep.worker.setup import Setup
from sweep.worker.trainer import Trainer


def describe(file: SweepFile) -> Description:
    spec, description = file.spec, Description.of(file)
    template = Template(spec)
    line_reader(spec)  # checks `metrics`
    _check_keys(spec, template)
    if spec.cluster is None:
        template.check_variables()
    _add_program(description, template)
    # Each trial reads the source from disk again, so an edit has to end the run.
    description.watched |= description.code.keys() & description.stamps.keys()
    _add_likely_files(description, template, file)
    sources_read = [*description.code.values(), " ".join(template.words).encode()]
    reads_params = any(b"params.json" in source for source in sources_read)
    if spec.config or template.has_fact("config"):
        _add_config(description, template, spec)
    elif not reads_params and (unused := [n for n in template.unused() if n in spec.space.varying]):
        name = unused[0]
        raise InputError(
            f"the command never passes this on. Add --{name} {{{name}}} to it, or {{args}}.",
            ("params", name),
        )
    return description


def preload(setup: Setup) -> None:
    importing.import_all(setup.spec.preload, setup.base)


def create(setup: Setup) -> Trainer:
    preload(setup)  # done already, unless it failed: then this is where that is reported
    return RankTrainer(setup) if setup.spec.nodes > 1 else CommandTrainer(setup)


def _check_keys(spec: Spec, template: Template) -> None:
    if spec.preload and not script_and_arguments(template.words):
        raise InputError(
            "this needs a command that starts `python script.py` or `python -m module`.",
            ("preload",),
        )
    if scheduler_of(spec).keeps_population:
        raise InputError(
            f"{spec.scheduler_name} copies a trial's checkpoint, but a command keeps its files to "
            "itself. Use asha, or a `function` trainer.",
            ("scheduler",),
        )
    if spec.checkpoints.top:
        cause = "a command keeps its own files, so this could free nothing. Remove it."
        raise InputError(cause, ("checkpoints", "top"))
    if spec.checkpoints.every != 1:
        raise InputError("a command decides when it saves. Remove this.", ("checkpoints", "every"))


def _add_config(description: Description, template: Template, spec: Spec) -> None:
    """Checks that every parameter reaches the program, and adds the file that they go into."""
    if not template.has_fact("config", resuming=False):
        cure = "Rename the parameter `config`, and add" if "config" in spec.params else "Add"
        raise InputError(f"the command never passes this on. {cure} {{config}} to it.", ("config",))
    config = Config(description.base, spec.config)
    merged = set(filter(config.has, spec.params))
    unused, reached = template.unused(merged), merged | template.passed()
    for name in spec.params:
        # A plain name may only serve a `when` or an `expr`. A dotted one is meant for the file.
        if name in unused or ("." in name and name not in reached):
            raise config.missing(name)
    config.check_credentials()
    config.text(draw_allowed(spec.space, Random(0), {}) or {})
    if config.path:
        description.add_file(config.path)


def _add_program(description: Description, template: Template) -> None:
    """Checks that the program can run, and adds it with the Python files that it imports."""
    base, words = description.base, template.words
    literal = [word for word in words if not template.names(word)]
    if not template.is_python and words[0] in literal:
        program = str(base / words[0]) if os.sep in words[0] else words[0]
        if not shutil.which(program, path=environment()["PATH"]):
            cure = f"Write ./{words[0]}." if (base / words[0]).is_file() else "Check its name."
            if os.sep in words[0] and Path(program).is_file():
                cure = "Make it executable, or put its interpreter in front."
            raise InputError(f"cannot run {words[0]}. {cure}", ("command",))
    script = script_and_arguments(words)
    if script and script[0] == "-m":
        for name in (script[1], f"{script[1]}.__main__"):
            if importing.find_module(name, [str(base)]):
                description.add_module(name, "command", "script")
    elif script and script[0] in literal:
        description.existing(script[0], "command")
    for word in literal:
        path = base / word
        if not os.path.isfile(path):  # noqa: PTH113 (Path raises for an argument that is too long)
            continue
        is_own_program = word == words[0] and os.sep in word and not Path(word).is_absolute()
        if path.suffix == ".py":
            description.add_code(path, [str(path.parent)], "command", role="script")
        elif is_own_program or is_source(path) or path.suffix == ".jar":
            description.add_file(path)


def _add_likely_files(description: Description, template: Template, file: SweepFile) -> None:
    """Adds the files that the command names and, unless Python can say what it runs, all source."""
    project, texts = description.project, [*template.words, *text_choices(file.spec)]
    names = {part for text in texts for part in (text, *re.split(r"[=,\s@]", text))}
    paths = (os.path.join(project.base, os.path.expanduser(name)) for name in names)  # noqa: PTH111, PTH118
    # Path would raise for an argument that is too long to be a file's name.
    named = {project.as_named(Path(path)) for path in paths if os.path.exists(path)}  # noqa: PTH110
    description.likely |= set(filter(project.counts, named))
    if not template.is_python:
        description.unseen = project.folders(named | {path.resolve() for path in named})
        description.likely |= project.source_files(description.unseen)
    if file.document:
        description.likely.discard(file.document.path.resolve())

"""The commands that change a study's course: `add` and `stop`."""

from contextlib import suppress
from typing import Annotated, Any

from ruamel.yaml import YAMLError
from typer import Argument

from sweep.cli.arguments import StudyArgument, find_trial
from sweep.errors import InputError
from sweep.results.steering import ask_to_add, ask_to_halt, ask_to_stop
from sweep.results.study import load
from sweep.spec.document import yaml_parser
from sweep.spec.domains import Choice
from sweep.spec.space import Space
from sweep.views.text import say


def add(
    source: StudyArgument,
    pairs: Annotated[
        list[str],
        Argument(metavar="NAME=VALUE", help="Such as lr=0.01. The sampler chooses the rest."),
    ],
) -> None:
    """Try a configuration next, on top of `trials`."""
    study, values = load(source), {}
    for pair in pairs:
        name, is_pair, text = pair.partition("=")
        if not is_pair or name in values:
            raise InputError(f"Give each parameter once as NAME=VALUE, such as lr=0.01: {pair}")
        values[name] = _value(study.state.spec.space, name, text)
    say(ask_to_add(study.paths, study.state, values))


def stop(
    source: StudyArgument,
    trial: Annotated[
        str | None, Argument(metavar="TRIAL", help="A trial's number. Without one, the run ends.")
    ] = None,
) -> None:
    """End one trial for good, or end the run as Ctrl-C does."""
    study = load(source)
    if trial is None:
        say(ask_to_halt(study.paths))
    else:
        say(ask_to_stop(study.paths, study.state, find_trial(study, trial).number))


def _value(space: Space, name: str, text: str) -> Any:
    """`text` read as in a sweep file, unless it is one of the parameter's choices as it stands."""
    domain = space.parameters[name].domain if name in space.parameters else None
    if not (isinstance(domain, Choice) and text in domain.values()):
        with suppress(YAMLError):
            return yaml_parser().load(text)
    return text

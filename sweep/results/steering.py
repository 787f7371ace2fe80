"""`add` and `stop` as the one who asks sees them: checked at once, and left for the run to do.

Each function returns a sentence that says what will happen.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sweep.errors import InputError
from sweep.search.samplers.proposer import trial_with
from sweep.spec.domains import canonical
from sweep.spec.file import located, plain
from sweep.spec.mistakes import check_allowed
from sweep.spec.params import parse_start
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.lock import holder_of, is_live
from sweep.store.owner import sweep_file_of
from sweep.store.paths import StudyPaths, display_path
from sweep.store.requests import leave_request
from sweep.store.state import State


def ask_to_add(paths: StudyPaths, state: State, values: Mapping[str, Any]) -> str:
    """Asks for a configuration with these `values` to be tried next."""
    live, spec = is_live(paths), state.spec
    # The next run will read the sweep file again, and it may have been widened for this.
    with suppress(InputError):
        if not live and (file := sweep_file_of(paths, **state.run.flags)):
            spec = file.spec.with_suggested(state.suggested.outlines)
    values = check_addition(spec, plain(values))
    if spec.space == state.spec.space and (twin := trial_with(state, values)):
        return f"The study has {describe(values)} already, as trial {twin.number} ({twin.status})."
    leave_request(paths, {"add": values})
    return f"{describe(values)} will be tried {'next' if live else 'first in the next run'}."


def ask_to_stop(paths: StudyPaths, state: State, number: int) -> str:
    """Asks for the trial of this number to end for good."""
    trial = state.trials[number]
    if trial.confirms is not None:
        raise InputError(
            f"Trial {number} is part of a confirmation, which is fair only with all of its seeds. "
            "Stop the whole run instead."
        )
    if trial.has_ended:
        return f"Trial {number} has ended already: it is {trial.status}."
    leave_request(paths, {"stop": number})
    if not is_live(paths):
        return f"No run is going on. The next one will mark trial {number} as pruned."
    return f"Trial {number} will stop{' at its next report' * (trial.status == 'running')}."


def ask_to_halt(paths: StudyPaths) -> str:
    """Asks the run that is going on to end, as Ctrl-C does."""
    # Not by `is_live`: on some file systems another machine's lock does not show.
    if holder := holder_of(paths):
        leave_request(paths, {"halt": holder})
    if not is_live(paths):
        return f"{display_path(paths.root)} is not running."
    return "The run will end once its trials have saved. Run it again to continue."


def check_addition(spec: Spec, values: Params) -> Params:
    """`values` as the space spells them. Raises InputError if no configuration has them."""
    if not values:
        raise InputError("Give at least one value, such as lr=0.01.")
    with located(None):
        values = parse_start(values, spec.space, ())
        check_allowed(spec.space, values, (describe(values),))
    return values


def describe(values: Params) -> str:
    """Values as `sweep add` takes them: `lr=0.01 optimizer=adam`."""
    return " ".join(f"{n}={v if isinstance(v, str) else canonical(v)}" for n, v in values.items())

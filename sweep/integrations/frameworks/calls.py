"""What every helper does first: check its call, and settle how long the trial trains."""

from typing import Any

from sweep.errors import RefusedError
from sweep.worker.trial import Trial

_ONE_NODE = "Remove this, or call trial.report from your own loop, or use a `command`."


def begin(trial: Trial, helper: str, one_node: str | None = _ONE_NODE) -> None:
    """Checks that `helper`, the name of a function, was given a trial that has not trained yet.

    `one_node` is what to tell a file with `nodes`, unless the helper can train across them.
    """
    if not isinstance(trial, Trial):
        raise TypeError(f"the trial comes first: {helper}(trial, ...)")
    if trial.nodes > 1 and one_node:
        raise RefusedError(f"{helper} trains on one node. {one_node}", ("nodes",))
    if trial.has_helper:
        raise refusal(
            f"a trial can call {helper} once, since its checkpoints hold one model. For "
            "cross-validation, put `folds: 5` in the sweep file, and train only trial.fold. Train "
            "earlier phases with the framework's own call, under `if not trial.checkpoint:`."
        )
    trial.has_helper = True


def refusal(message: str) -> RefusedError:
    """The error that ends the run, for a call that no trial could train with."""
    return RefusedError(message, ("function",))


def budget(trial: Trial, setting: str, own: Any) -> Any:
    """The sweep file's `epochs`, or else `own`, the value of the framework's `setting`."""
    if trial.budget is None:
        return own
    if own not in (None, trial.budget):
        trial.log(f"The sweep file's `epochs: {trial.budget}` replaces {setting}={own:g}.")
    return trial.budget

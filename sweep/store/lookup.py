"""Finding the checkpoint that a user asks for: a trial's best, its latest, or that of an epoch."""

from typing import Literal

from sweep.errors import InputError, SweepError
from sweep.store.checkpoints import Checkpoint, list_checkpoints
from sweep.store.paths import StudyPaths, TrialPaths
from sweep.store.state import TrialState

Epoch = int | Literal["best", "latest"]


def find_checkpoint(study: StudyPaths, trial: TrialState, epoch: Epoch = "best") -> Checkpoint:
    """The trial's verified checkpoint of that epoch, or an error that says why there is none."""
    if not (isinstance(epoch, int) or epoch in ("best", "latest")):
        raise InputError(f"An epoch is a number, best or latest, got {epoch!r}.")
    paths = study.trial(trial.name)
    kept = {c.epoch: c for c in list_checkpoints(paths) if not c.step}
    if not kept:
        raise SweepError(f"Trial {trial.number} has no checkpoint: {_why_none(trial, paths)}.")
    wanted = {"best": trial.best_epoch or max(kept), "latest": max(kept)}.get(str(epoch), epoch)
    subject = f"Trial {trial.number}'s checkpoint of epoch {wanted}"
    others = ", ".join(str(other) for other in kept if other != wanted) or "none"
    if wanted not in kept:
        raise SweepError(f"{subject} was not kept. The epochs that were: {others}.")
    if not (checkpoint := kept[int(wanted)]).is_intact():
        raise SweepError(
            f"{subject} is damaged, or a run has just replaced it. Other epochs: {others}."
        )
    return checkpoint


def _why_none(trial: TrialState, paths: TrialPaths) -> str:
    if trial.dropped:
        return "checkpoints.top removed it"
    if trial.saved:
        return f"{paths.checkpoints} is missing or empty"
    return "its trainer saved none" if trial.epoch else "it has not finished an epoch"

"""Finding the checkpoint that a user asks for: a trial's best, its latest, or that of an epoch."""

from pathlib import Path
from typing import Literal

from sweep.errors import InputError, SweepError
from sweep.store.checkpoints import Checkpoint, list_checkpoints
from sweep.store.paths import StudyPaths, TrialPaths
from sweep.store.state import TrialState

COMMAND_STATE = "output.json"  # all that a command's checkpoint holds
Epoch = int | Literal["best", "latest"]


def find_checkpoint(
    study: StudyPaths, trial: TrialState, epoch: Epoch = "best", verify: bool = True
) -> Checkpoint:
    """The trial's verified checkpoint of that epoch, or an error that says why there is none."""
    if not (isinstance(epoch, int) or epoch in ("best", "latest")):
        raise InputError(f"An epoch is a number, best or latest, got {epoch!r}.")
    paths = study.trial(trial.name)
    shown = trial.shown
    own = (c for c in list_checkpoints(paths) if shown.void < c.attempt <= shown.attempt)
    kept = {c.epoch: c for c in own if not (c.step or trial.dropped)}
    if not kept:
        raise SweepError(f"Trial {trial.number} has no checkpoint: {_why_none(trial, paths)}.")
    latest = max((e for e in kept if e <= trial.epoch), default=trial.epoch)
    best = latest if shown.returned and trial.best_epoch == trial.epoch else trial.best_epoch
    wanted = {"best": best or max(kept), "latest": latest}.get(str(epoch), epoch)
    subject = f"Trial {trial.number}'s checkpoint of epoch {wanted}"
    others = ", ".join(str(other) for other in kept if other != wanted) or "none"
    if wanted not in kept:
        raise SweepError(f"{subject} was not kept. The epochs that were: {others}.")
    checkpoint = kept[int(wanted)]
    if verify and not checkpoint.is_intact():
        raise SweepError(
            f"{subject} is damaged, or a run has just replaced it. Other epochs: {others}."
        )
    return checkpoint


def model_folder(study: StudyPaths, trial: TrialState, verify: bool = True) -> Path:
    """The folder with the model that earned the trial's score.

    That is its checkpoint. But a trainer that keeps its own files overwrites them when it is given
    more epochs, so for an earlier result it is the copy of them that was made first.
    """
    kept = study.trial(trial.name).kept_files(trial.shown.attempt)
    try:
        checkpoint = find_checkpoint(study, trial, verify=verify).path
    except SweepError:
        if not kept.exists():
            raise
        return kept
    return kept if kept.exists() and (checkpoint / COMMAND_STATE).exists() else checkpoint


def _why_none(trial: TrialState, paths: TrialPaths) -> str:
    if trial.dropped:
        deleted = "its folder was deleted. `sweep run --retry-failed` trains it again"
        return deleted if trial.is_deleted else "checkpoints.top or `sweep clean` removed it"
    if trial.shown.saved:
        return f"{paths.checkpoints} is missing or empty"
    return "its trainer saved none" if trial.epoch else "it has not finished an epoch"

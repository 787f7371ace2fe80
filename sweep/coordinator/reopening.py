"""Which of the trials that had ended a new run gives more to train."""

import os

from sweep.search.target import is_target_met
from sweep.store.checkpoints import list_checkpoints
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths, params_text
from sweep.store.state import TrialState
from sweep.wording import counted


def reopen_for_edits(journal: Journal, retry_failed: bool, has_new_code: bool) -> list[str]:
    """Offers every trial today's budget, and retries if asked to. Returns what to tell the user."""
    state, notes = journal.state, []
    if is_target_met(state):
        return []
    requested = [trial for repeats in state.requested() for trial in repeats]
    failed = [t for t in requested if t.status == "failed" or t.has_failed_extension]
    failed += [t for t in requested if t.is_deleted and t.status == "complete" and t not in failed]
    if failed and retry_failed:
        notes.append(f"Trying {counted(len(failed), 'failed trial')} again.")
        for trial in failed:
            # From its last checkpoint, one that gave no score would have nothing left to report.
            _reopen(journal, trial, restart=trial.latest.unscored or trial.is_deleted)
    if retry_failed or has_new_code:
        for trial in (trial for trial in requested if trial.shown.stalled):
            _reopen(journal, trial)
    return notes if state.is_restored else notes + _offer_budget(journal, requested)


def remake_deleted(journal: Journal, paths: StudyPaths) -> list[str]:
    """Makes anew the folders that someone has deleted. Returns what to tell the user."""
    present = set(os.listdir(paths.trials)) if paths.trials.exists() else set()  # noqa: PTH208
    deleted = [t for t in journal.state.trials if t.attempt and t.name not in present]
    for trial in deleted:
        journal.record({"event": "drop", "trial": trial.number, "deleted": True})
        (folder := paths.trial(trial.name)).root.mkdir(parents=True)
        folder.params.write_text(params_text(trial.params))
    if not deleted:
        return []
    return [
        f"Warning: {counted(len(deleted), 'trial folder')} had been deleted, with any model. The "
        "scores stand, and --retry-failed trains those trials again."
    ]


def reopen_unsynced(journal: Journal, paths: StudyPaths) -> list[str]:
    """Reopens finished trials whose model did not reach the disk before the last run died."""
    state, lost = journal.state, []
    for trial in (state.trials[number] for number in state.unsynced):
        latest = trial.latest
        if latest.status not in ("complete", "paused") or not latest.saved:
            continue
        saved = [c for c in list_checkpoints(paths.trial(trial.name)) if c.attempt > latest.void]
        needed = {latest.saved, *(c.epoch for c in saved if c.epoch == latest.best_epoch)}
        if missing := needed - {c.epoch for c in saved if c.epoch in needed and c.is_intact()}:
            for checkpoint in saved:
                if checkpoint.epoch >= min(missing):
                    checkpoint.remove()
            lost.append(trial)
    for trial in lost:
        _reopen(journal, trial)
    warning = f"Warning: {counted(len(lost), 'finished trial')} lost a checkpoint and will redo it."
    return [warning] if lost else []


def _reopen(journal: Journal, trial: TrialState, restart: bool = False) -> None:
    journal.record({"event": "reopen", "trial": trial.number, "restart": restart})


def _offer_budget(journal: Journal, requested: list[TrialState]) -> list[str]:
    spec = journal.state.spec
    # A dropped child has nothing to start again from, so pbt gives its place to a new one.
    short = [
        t for t in requested if t.is_short_of(spec) and not (t.dropped and t.parent is not None)
    ]
    dropped = [trial for trial in short if trial.dropped]
    unsaved = [trial for trial in short if not (trial.saved or trial.dropped)]
    saved = [trial for trial in short if trial.saved]
    unscored = [trial for trial in requested if trial.lacks_score and trial not in short]
    for trial in (*short, *unscored):
        _reopen(journal, trial, restart=trial.latest.epoch > (spec.epochs or 0))
    goes_on = "may go on" if spec.scheduler else f"will go on to epoch {spec.epochs}"
    groups = (
        (saved, f"{goes_on} from the latest checkpoint"),
        (dropped, "will start again, since the checkpoints were removed"),
        (unsaved, "will start again, since the trainer saved no checkpoint"),
        (unscored, f"will train again, having given no score by epoch {spec.epochs}"),
    )
    return [f"{counted(len(trials), 'trial')} {fate}." for trials, fate in groups if trials]

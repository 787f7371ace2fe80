"""Names a trial's folder after its suggested values, which are known only once it has run.

A folder moves only between attempts, and keeps the hash at the end of its name. By that hash a run
finds the folders whose move the journal missed, or the disk did.
"""

import os

from sweep.spec.names import folder_name, hash_in
from sweep.store.checkpoints import own_files
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths, params_text
from sweep.store.state import UNFINISHED, TrialState


def name_after_values(journal: Journal, paths: StudyPaths, trial: TrialState) -> None:
    """Brings the folder of a trial that has ended or paused up to date, with its params.json."""
    if not trial.suggested or trial.status in UNFINISHED:
        return
    swept = dict.fromkeys([*journal.state.run.spec.space.swept, *trial.suggested])
    name = folder_name(trial.params, swept, digest := hash_in(trial.name), len(digest), trial.fold)
    folder = paths.trial(trial.name)
    if name == trial.name or not folder.root.exists():
        return
    # Not emptied first, since freeing a block of the disk can take longer than a small trial.
    with os.fdopen(os.open(folder.params, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.truncate(file.write(params_text(trial.params).encode()))
    _move(paths, trial.name, name)
    journal.record({"event": "rename", "trial": trial.number, "name": name})


def finish_naming(journal: Journal, paths: StudyPaths) -> None:
    """Completes what a kill or a power cut left of `name_after_values`."""
    trials = [trial for trial in journal.state.trials if trial.suggested]
    if not (trials and paths.trials.exists()):
        return
    present = {each.name for each in os.scandir(paths.trials) if each.is_dir(follow_symlinks=False)}
    strays = {hash_in(name): name for name in present - {t.name for t in journal.state.trials}}
    for trial in trials:
        if trial.name not in present and (stray := strays.get(hash_in(trial.name))):
            _move(paths, stray, trial.name, may_link=stray == trial.first_name)
        if trial.name == trial.first_name:
            name_after_values(journal, paths, trial)


def _move(paths: StudyPaths, old: str, new: str, may_link: bool = True) -> None:
    before, after = paths.trial(old).root, paths.trial(new)
    if after.root.is_symlink():
        after.root.unlink()
    before.rename(after.root)
    if may_link and own_files(after):  # whose paths the trainer may have kept
        before.symlink_to(new)

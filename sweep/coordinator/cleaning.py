"""`sweep clean`: frees the room that the checkpoints of all but the best trials take."""

from contextlib import closing
from typing import NamedTuple

from sweep.coordinator.cleanup import Cleanup, may_go_on, outside_top
from sweep.coordinator.run import explaining_disk_errors
from sweep.errors import InputError
from sweep.search.ranking import best_repeat, rank
from sweep.store.checkpoints import list_checkpoints
from sweep.store.files import size_of
from sweep.store.journal import Journal
from sweep.store.lock import holding
from sweep.store.paths import StudyPaths
from sweep.store.state import State, TrialState


class Surplus(NamedTuple):
    """The trials whose checkpoints may go, how many bytes those take, and the best that stay."""

    trials: list[TrialState]
    size: int
    kept: list[TrialState]
    unfinished: int  # trials that keep theirs to go on from


def find_surplus(paths: StudyPaths, state: State, keep: int) -> Surplus:
    """What `clean` would remove to keep the best `keep` configurations."""
    if state.spec.command:
        raise InputError(
            "A command's files are its own, and sweep cannot tell which of them are checkpoints. "
            "The `dir` column of the results names each trial's folder."
        )
    trials = outside_top(state, keep)
    gone = set(trials)
    # A run or a clean that was killed may have left those of dropped trials.
    left = [trial for trial in map(state.trials.__getitem__, state.unsynced) if trial.dropped]
    folders = (c.path for t in {*gone, *left} for c in list_checkpoints(paths.trial(t.name)))
    staying = [trial for trial in state.trials if trial.saved and trial not in gone]
    best = (best_repeat(state, repeats) for repeats in rank(state, len(state.trials)))
    return Surplus(
        trials,
        size_of(folders),
        [trial for trial in best if trial.saved and trial not in gone][:keep],
        sum(may_go_on(state, trial) for trial in staying),
    )


def clean(paths: StudyPaths, keep: int) -> Surplus:
    """Removes the surplus. If that is cut short, the next run or clean finishes it."""
    with explaining_disk_errors(paths), holding(paths), closing(Journal(paths.journal)) as journal:
        journal.state.interrupt_running()
        surplus = find_surplus(paths, journal.state, keep)
        for trial in surplus.trials:
            journal.record({"event": "drop", "trial": trial.number})
        Cleanup(journal, paths).remove_dropped()
    return surplus

"""`import-optuna`: adds trials that another tool has finished to a study, as history."""

from collections.abc import Callable
from contextlib import ExitStack

from sweep.coordinator import edits
from sweep.coordinator.run import explaining_disk_errors, open_study, rehearse
from sweep.protocol import ImportEvent
from sweep.results.tables import TableWriter
from sweep.spec.file import SweepFile, located
from sweep.store.owner import check_owner
from sweep.store.paths import StudyPaths
from sweep.store.provenance import record_provenance
from sweep.trainers import trainer_module


def add_history(file: SweepFile, trials: list[ImportEvent], say: Callable[[str], None]) -> int:
    """Records those `trials` that the study of `file` lacks, and says how many that was."""
    paths = StudyPaths(file.study)
    with located(file.document), explaining_disk_errors(paths), ExitStack() as stack:
        description = trainer_module(file.spec).describe(file)
        rehearse(file, description)
        check_owner(file)
        journal = open_study(file, paths, False, stack, say)
        state = journal.state
        if not state.runs:
            edits.begin_run(journal, file, description)
            journal.flush()
            record_provenance(file, 1)
        known = {trial.source for trial in state.imported}
        new = [trial for trial in trials if trial["source"] not in known]
        for trial in new:
            journal.record(trial)
        journal.flush()
        TableWriter(state, paths).write()
    return len(new)

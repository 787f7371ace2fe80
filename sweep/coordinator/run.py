"""One `sweep run`, from taking the study's lock to the last write."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from sweep.coordinator import edits
from sweep.coordinator.cleanup import Cleanup
from sweep.coordinator.loop import Coordinator
from sweep.coordinator.signals import noting_signals
from sweep.errors import InputError, SweepError
from sweep.pools.choice import open_pool, plan_resources
from sweep.search.planner import Planner
from sweep.search.ranking import is_target_met, rank
from sweep.search.samplers.proposer import Loader
from sweep.spec.file import SweepFile, located
from sweep.store.files import DiskFullError, is_disk_full
from sweep.store.journal import Journal
from sweep.store.lock import holding
from sweep.store.paths import StudyPaths, display_path
from sweep.store.provenance import record_provenance
from sweep.store.state import State
from sweep.trainers import trainer_module
from sweep.usercode.description import Description
from sweep.usercode.importing import load
from sweep.usercode.objects import pickle_object
from sweep.worker.setup import Setup

_HURRIED_SYNC_SECONDS = 0.4
_VIEW_SECONDS = 0.25


class Watcher(Protocol):
    """Whoever shows the run."""

    def say(self, text: str) -> None: ...

    def show(self, state: State, activity: Mapping[int, list[int]]) -> None:
        """Called a few times a second, with the trials that each worker is training."""


@dataclass(frozen=True)
class Outcome:
    state: State
    signal: int | None = None  # the one that interrupted the run
    stop_rule: str | None = None  # the one that ended it early


def run_study(
    file: SweepFile,
    watcher: Watcher,
    fresh: bool = False,
    accept_changes: bool = False,
    retry_failed: bool = False,
    client: Any = None,
) -> Outcome:
    paths = StudyPaths(file.study)
    with located(file.document), _explaining_disk_errors(paths), ExitStack() as stack:
        description = trainer_module(file.spec).describe(file)
        resources = plan_resources(file.spec, client)
        if fresh or not paths.journal.exists():
            rehearse(file, description)  # so that bad options make or move no folder
        signals = stack.enter_context(noting_signals())
        journal = _open_study(file, paths, fresh, stack, watcher.say)
        state, is_new = journal.state, not journal.state.trials
        notes = edits.begin_run(journal, file, description, accept_changes, retry_failed)
        if is_new:
            # An edit to an existing study is written only once a worker has accepted it.
            journal.flush()
        cleanup = Cleanup(journal, paths)
        if lost := cleanup.reopen_lost():
            notes.append(
                f"Warning: {len(lost)} finished trials lost a checkpoint and will redo it."
            )
        planner = Planner(state, journal.record, description, resources.workers, _loader(file))
        reached = is_target_met(state)
        left = 0 if reached else planner.trials_left

        watcher.say(f"{'New study' if is_new else 'Resuming study'} {display_path(paths.root)}")
        for note in notes:
            watcher.say(note)
        stop_rule = None
        if left:
            setup = create_setup(file, description)
            pool = open_pool(setup, resources, left, client, watcher.say)
            with closing(pool):
                record_provenance(file, len(state.runs), description.code)
                coordinator = Coordinator(journal, paths, planner, pool, watcher.say)
                _drive(coordinator, planner, journal, cleanup, paths, watcher, signals)
            coordinator.abandon()
            if coordinator.has_started or not coordinator.error:
                _finish(journal, cleanup, paths, hurried=bool(signals))
            if coordinator.error and not signals:
                raise coordinator.error
            if stop_rule := coordinator.stop_rule:
                watcher.say(f"Stopped by {stop_rule}.")
        else:
            watcher.say("stop.target is already met." if reached else "Nothing is left to train.")
            record_provenance(file, len(state.runs), description.code)
            _finish(journal, cleanup, paths, hurried=False)
        if planner.is_exhausted and not signals:
            watcher.say(f"{planner.why_exhausted()}, though trials is {file.spec.trials}.")
        return Outcome(state, signals[0] if signals else None, stop_rule)


def has_succeeded(state: State) -> bool:
    return bool(rank(state, 1))


def rehearse(file: SweepFile, description: Description, trials: int = 0) -> State:
    """Plans a study in memory only, which checks the sampler and scheduler and gives a sample."""
    journal = Journal(None)
    edits.begin_run(journal, file, description)
    planner = Planner(
        journal.state, journal.record, description, file.spec.configurations, _loader(file)
    )
    while len(journal.state.trials) < trials and planner.assign():
        pass
    return journal.state


def create_setup(file: SweepFile, description: Description) -> Setup:
    function = None if file.function is None else pickle_object(file.function)
    paths = StudyPaths(file.study)
    return Setup(file.spec, file.base, paths, description.code, description.watched, function)


def _loader(file: SweepFile) -> Loader:
    return lambda reference: load(reference, file.base, ("sampler",))


def _open_study(
    file: SweepFile, paths: StudyPaths, fresh: bool, stack: ExitStack, say: Callable[[str], None]
) -> Journal:
    """Takes the lock, moving an old study aside if that is asked for or loses nothing."""
    if not (paths.journal.exists() or paths.lock.exists()):
        for path in (paths.results, paths.history, paths.trials):
            if path.exists():
                raise InputError(f"{path} exists but is not part of a study. Choose another --dir.")
    stack.enter_context(holding(paths))
    for leftover in paths.root.glob(".*.parquet"):
        leftover.unlink()
    if not (fresh and paths.journal.exists()):
        journal = stack.enter_context(closing(Journal(paths.journal)))
        change = edits.identity_change(journal.state, file.spec)
        if change is None:
            return journal
        if edits.has_results(journal.state, file.spec):
            raise change
    say(f"Moved the old study to {display_path(edits.move_aside(file))}")
    return _open_study(file, paths, False, stack, say)


def _drive(
    coordinator: Coordinator,
    planner: Planner,
    journal: Journal,
    cleanup: Cleanup,
    paths: StudyPaths,
    watcher: Watcher,
    signals: list[int],
) -> None:
    # The workers are loading their libraries, so ours cost nothing now.
    planner.prepare()
    from sweep.results.tables import TableWriter

    tables, view_due_at = TableWriter(journal.state, paths), 0.0
    while len(signals) < 2:
        if signals:
            coordinator.halt()
        try:
            if not coordinator.step():
                return
        except InputError as error:  # from the user's sampler
            coordinator.halt(error)
        if time.monotonic() >= view_due_at:
            began = time.thread_time()
            watcher.show(journal.state, coordinator.activity)
            # A large study is shown less often, to keep that to 1% of the run. The first time
            # counts imports too, so it is no guide.
            cost = time.thread_time() - began if view_due_at else 0
            view_due_at = time.monotonic() + max(_VIEW_SECONDS, 100 * cost)
        if coordinator.has_started:
            try:
                journal.flush()
                cleanup.tick()
                tables.refresh()
            except OSError as error:
                if not is_disk_full(error, paths.root):
                    raise
                coordinator.halt(DiskFullError(paths.root))


def _finish(journal: Journal, cleanup: Cleanup, paths: StudyPaths, hurried: bool) -> None:
    from sweep.results.tables import TableWriter

    cleanup.finish(_HURRIED_SYNC_SECONDS if hurried else None)
    TableWriter(journal.state, paths).write()


@contextmanager
def _explaining_disk_errors(paths: StudyPaths) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error, paths.root):
            raise DiskFullError(paths.root) from None
        raise SweepError(f"The run cannot go on: {error}") from error

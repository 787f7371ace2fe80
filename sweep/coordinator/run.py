"""One `sweep run`, from taking the study's lock to the last write."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from sweep.coordinator import edits
from sweep.coordinator.changes import Changes
from sweep.coordinator.cleanup import Cleanup
from sweep.coordinator.confirming import Confirming, begin_confirmation
from sweep.coordinator.loop import Coordinator
from sweep.coordinator.naming import finish_naming
from sweep.coordinator.outcome import loose_ends, must_search_on, record_result
from sweep.coordinator.reopening import remake_deleted, reopen_unsynced
from sweep.coordinator.signals import noting_signals
from sweep.coordinator.steering import Steering
from sweep.errors import InputError, SweepError
from sweep.pools.choice import open_pool, plan_resources
from sweep.search.planner import Planner
from sweep.search.ranking import rank
from sweep.search.samplers.proposer import Loader
from sweep.search.target import is_target_met
from sweep.spec.file import SweepFile, located
from sweep.store import folder
from sweep.store.files import DiskFullError, is_disk_full
from sweep.store.journal import Journal
from sweep.store.lock import holding
from sweep.store.owner import check_owner, orphan_notes
from sweep.store.paths import StudyPaths, display_path
from sweep.store.provenance import record_provenance
from sweep.store.state import State
from sweep.trainers import trainer_module
from sweep.usercode.description import Description
from sweep.usercode.importing import load
from sweep.usercode.objects import pickle_object
from sweep.wording import counted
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
    """How a run ended."""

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
    confirming: Confirming | None = None,
) -> Outcome:
    """Starts the study of `file` or carries it on. The arguments are those of `sweep.run`.

    With `confirming`, it trains the leaders again instead of searching.
    """
    paths = StudyPaths(file.study)
    with located(file.document), explaining_disk_errors(paths), ExitStack() as stack:
        description = trainer_module(file.spec).describe(file)
        resources = plan_resources(file.spec, client)
        if fresh or not paths.journal.exists():
            rehearse(file, description)  # so that bad options make or move no folder
        if not accept_changes:
            check_owner(file)
        orphans = orphan_notes(file)
        signals = stack.enter_context(noting_signals())
        journal = open_study(file, paths, fresh, stack, watcher.say)
        state, is_new = journal.state, not journal.state.trials
        finish_naming(journal, paths)
        notes = remake_deleted(journal, paths) + reopen_unsynced(journal, paths)
        if notes:
            journal.flush()
        notes += edits.begin_run(journal, file, description, accept_changes, retry_failed)
        if is_new:
            # An edit to an existing study is written only once a worker has accepted it.
            journal.flush()
        if confirming:
            notes.append(begin_confirmation(journal, *confirming))
        cleanup, changes = Cleanup(journal, paths), Changes(journal, file, description)
        reached, was_finished = is_target_met(state), state.is_finished
        is_searching = not (reached or confirming)
        planner = Planner(
            state, journal.record, description, resources.workers, _loader(file), is_searching
        )
        steering = Steering(journal, paths, planner, signals, watcher.say)

        watcher.say(f"{'New study' if is_new else 'Resuming study'} {display_path(paths.root)}")
        for note in orphans + notes:
            watcher.say(note)
        record_provenance(file, len(state.runs))
        changes.save_copies()
        stop_rule, error, is_finished = None, None, True
        steering.take()
        if planner.trials_left:
            paths.scratch.mkdir()
            setup = create_setup(file, description, state)
            with closing(
                open_pool(setup, resources, planner.most_trials_left, client, watcher.say)
            ) as pool:
                coordinator = Coordinator(journal, paths, planner, pool, changes, watcher.say)
                _drive(coordinator, planner, steering, journal, cleanup, paths, watcher, signals)
                coordinator.dismiss_workers(lambda: len(signals) > 1)
            coordinator.abandon()
            if coordinator.error and not (coordinator.has_started or signals):
                raise coordinator.error
            stop_rule, error = coordinator.stop_rule, coordinator.error
            is_finished = not (coordinator.is_halting or signals) or is_target_met(state)
        elif reached and not confirming:
            watcher.say("stop.target is already met.")
        else:
            watcher.say("Nothing is left to train.")
        if confirming:  # which leaves the search as finished as it was
            is_finished = state.is_finished or (is_finished and was_finished)
            is_finished &= not must_search_on(state)
        _finish(journal, cleanup, paths, is_finished, hurried=bool(signals))
        steering.remove_taken()
        if error and not signals:
            raise error
        if stop_rule:
            watcher.say(f"Stopped by {stop_rule}.")
        if cleanup.dropped:
            freed = counted(cleanup.dropped, "trial")
            watcher.say(f"checkpoints.top removed the checkpoints of {freed}.")
        if planner.is_exhausted and not signals:
            watcher.say(f"{planner.why_exhausted()}, though trials is {file.spec.trials}.")
        for note in loose_ends(state, paths) if is_finished and not is_target_met(state) else ():
            watcher.say(note)
        return Outcome(state, signals[0] if signals else None, stop_rule)


def has_succeeded(state: State) -> bool:
    """Whether any trial has a score."""
    return bool(rank(state, 1, with_infeasible=True))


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


def create_setup(file: SweepFile, description: Description, state: State | None = None) -> Setup:
    """What workers are told. Only with the study's `state` do they watch for changed files."""
    function = None if file.function is None else pickle_object(file.function)
    setup = Setup(file.spec, file.base, StudyPaths(file.study), description.code, function=function)
    if state is None:
        return setup
    # Built-in networks and data run none of the user's code, and watching costs a little.
    observes = file.spec.model is None or bool(description.code)
    runs = tuple(run.time for run in state.runs)
    return replace(setup, watched=tuple(description.watched), runs=runs, observes=observes)


def _loader(file: SweepFile) -> Loader:
    return lambda reference: load(reference, file.base, ("sampler",))


def open_study(
    file: SweepFile, paths: StudyPaths, fresh: bool, stack: ExitStack, say: Callable[[str], None]
) -> Journal:
    """Takes the lock, moving an old study aside if that is asked for or loses nothing."""
    if not (paths.journal.exists() and paths.journal.stat().st_size):
        folder.check_unclaimed(paths, fresh)
    stack.enter_context(holding(paths))
    folder.remove_leftovers(paths)
    stack.callback(shutil.rmtree, paths.scratch, ignore_errors=True)
    if not (fresh and (paths.journal.exists() or paths.trials.exists())):
        journal = stack.enter_context(closing(Journal(paths.journal)))
        change = edits.identity_change(journal.state, file.spec)
        if change is None:
            return journal
        if edits.has_results(journal.state, file.spec):
            raise change
    say(f"Moved the old study to {display_path(folder.move_aside(paths))}")
    return stack.enter_context(closing(Journal(paths.journal)))


def _drive(
    coordinator: Coordinator,
    planner: Planner,
    steering: Steering,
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
        try:
            if steering.take():
                coordinator.end_stopped_trials()
            if signals:
                coordinator.halt()
            is_over = not coordinator.step()
            # One last look, for what was added as the last trial ended.
            if is_over and (coordinator.is_halting or not steering.take(at_once=True)):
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
                steering.remove_taken()
                cleanup.tick()
                tables.refresh()
            except OSError as error:
                if not is_disk_full(error, paths.root):
                    raise
                coordinator.halt(DiskFullError(paths.root))


def _finish(
    journal: Journal, cleanup: Cleanup, paths: StudyPaths, is_finished: bool, hurried: bool
) -> None:
    from sweep.results.tables import TableWriter

    record_result(journal, is_finished)
    cleanup.finish(_HURRIED_SYNC_SECONDS if hurried else None)
    TableWriter(journal.state, paths).write()


@contextmanager
def explaining_disk_errors(paths: StudyPaths) -> Iterator[None]:
    """Turns an OSError within the block into a message for the user."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error, paths.root):
            raise DiskFullError(paths.root) from None
        raise SweepError(f"The run cannot go on: {error}") from error

"""How a run leaves the study: its winners, and whatever was asked for and not done."""

import time
from collections.abc import Iterator

from sweep.coordinator.unread import unread_warnings
from sweep.errors import SweepError
from sweep.search.means import mean_value
from sweep.search.ranking import best_repeat, leaders, pareto_front
from sweep.search.samplers.proposer import untried_starts
from sweep.search.target import is_target_met, is_target_overruled
from sweep.spec.domains import canonical
from sweep.store.journal import Journal
from sweep.store.lookup import model_folder
from sweep.store.paths import StudyPaths
from sweep.store.state import UNFINISHED, State, TrialState
from sweep.wording import counted

_NAMED_TRIALS = 5


def record_result(journal: Journal, is_finished: bool | None = None) -> None:
    """Records the winners, whose models nothing may then remove.

    `is_finished` says whether the run that is ending left anything to train. Without it, this is
    for the run before, and records only a finished result that the journal lacks.
    """
    state = journal.state
    if is_finished is None and (state.is_finished or not _looks_finished(state)):
        return
    winners = leaders(state, 1)
    if len(state.spec.objectives) > 1:
        winners += [best_repeat(state, repeats) for repeats in pareto_front(state)]
    journal.record(
        {
            "event": "result",
            "time": state.run.ended_at if is_finished is None else round(time.time(), 3),
            "winners": sorted({trial.number for trial in winners}),
            "finished": is_finished is not False,
        }
    )


def must_search_on(state: State) -> bool:
    """Whether the search stopped short at `stop.target`, which a confirmation has overruled."""
    return is_target_overruled(state) and not _looks_finished(state)


def loose_ends(state: State, paths: StudyPaths) -> Iterator[str]:
    """What a run that has finished must say, so that its silence is not taken for success."""
    spec, trials = state.spec, [trial for trial in state.trials if trial.current]
    for start in untried_starts(state):
        yield (
            f"Warning: {canonical(start)} of start_with did not run, since the study has all of "
            f"its {counted(spec.configurations, 'trial')}. Raise `trials` to make room for it."
        )
    yield from unread_warnings(state)
    if count := _count_if_all_tie(state):
        yield (
            f"Warning: all {count:,} configurations scored exactly the same, so the parameters may "
            f"not be reaching the trainer. Check that it reads them."
        )
    if spec.folds and spec.model is None and _folds_all_tie(state):
        yield (
            "Warning: each configuration scored exactly the same on every fold, so the trainer may "
            "be ignoring its fold. Check that it splits the data by it."
        )
    for name in spec.required_names:
        if lacking := [t for t in trials if t.status == "complete" and t.value(name) is None]:
            yield f"Warning: {_named(lacking)} gave no {name} with a score, which `require` needs."
    if stalled := [trial for trial in trials if trial.shown.stalled]:
        yield (
            f"Warning: {_named(stalled)} trained nothing after epoch {stalled[0].epoch}, though "
            f"epochs is {spec.epochs}. If the trainer has a limit of its own, have it follow the "
            "budget, then run again with --accept-changes."
        )
    if failed := [trial for trial in trials if trial.has_failed_extension]:
        yield (
            f"Warning: {_named(failed)} {failed[0].error}\nThe earlier result stands, and "
            "--retry-failed tries again."
        )
    if spec.checkpoints.top and trials and not any(t.saved or t.dropped for t in trials):
        yield "Warning: checkpoints.top frees nothing, since the trainer saves no checkpoint."
    for best in (t for t in leaders(state, 1) if t.dropped or t.shown.saved):
        try:
            model_folder(paths, best, verify=False)
        except SweepError as error:
            yield f"Warning: the best trial has no model for its score. {error}"


def _count_if_all_tie(state: State) -> int:
    """How many configurations have a score, if several do and all are equal. Otherwise 0."""
    scores = [
        tuple(mean_value(repeats, metric) for metric in state.spec.objective_names)
        for repeats in state.configurations.values()
    ]
    scores = [each for each in scores if None not in each]
    return len(scores) if len(scores) > 1 and len(set(scores)) == 1 else 0


def _folds_all_tie(state: State) -> bool:
    """Whether several folds were scored, and no configuration and seed differs between them."""
    scores: dict[tuple[str, int], list[float]] = {}
    for key, repeats in state.configurations.items():
        for trial in repeats:
            if (score := state.score(trial)) is not None:
                scores.setdefault((key, trial.seed), []).append(score)
    return {len(set(each)) for each in scores.values() if len(each) > 1} == {1}


def _named(trials: list[TrialState]) -> str:
    numbers = ", ".join(str(trial.number) for trial in trials[:_NAMED_TRIALS])
    more = f" and {len(trials) - _NAMED_TRIALS:,} more" if trials[_NAMED_TRIALS:] else ""
    return f"{'trials' if trials[1:] else 'trial'} {numbers}{more}"


def _looks_finished(state: State) -> bool:
    """Whether the last run had done all its work, as far as the trials alone can show."""
    spec, requested = state.spec, state.requested()
    trials = [trial for repeats in requested for trial in repeats]
    is_whole = len(trials) >= state.wanted * spec.trials_each
    is_idle = not any(trial.status in UNFINISHED or trial.is_short_of(spec) for trial in trials)
    is_decided = any(trial.status == "complete" for trial in trials)
    return (is_whole and is_idle and is_decided) or is_target_met(state)

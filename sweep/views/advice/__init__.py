"""What to try next. Each rule speaks only when the trials so far support it."""

from sweep.results.leaders import ranked_leaders
from sweep.search.schedulers.catalogue import scheduler_of
from sweep.store.state import UNFINISHED, State
from sweep.views.advice.base import Advice
from sweep.views.advice.budget import more_epochs, more_seeds
from sweep.views.advice.divergence import find_divergence
from sweep.views.advice.edges import widen

__all__ = ["Advice", "advise"]


def advise(state: State) -> list[Advice]:
    """All the advice that the study's finished trials support."""
    spec = state.spec
    unfinished = {trial for trial in state.trials if trial.status in UNFINISHED}
    ranked = [leader for leader in ranked_leaders(state) if unfinished.isdisjoint(leader.repeats)]
    if not ranked:
        return []
    region = find_divergence(state, ranked[0].params)
    advice = [region.advice(spec) if region else None]
    # With several objectives, no trials are simply the best.
    if len(spec.objectives) == 1:
        # A population's trials descend from one another, so their agreement is no evidence.
        names = [] if scheduler_of(spec).keeps_population else state.run.spec.space.swept
        advice += [widen(ranked, name) for name in names if not (region and region.name == name)]
        # A confirmation says for itself whether it needs more seeds.
        advice += [more_epochs(ranked), None if state.reruns else more_seeds(ranked)]
    return [item for item in advice if item]

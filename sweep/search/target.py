"""Whether a study has met `stop.target`.

A score from the search may reach it by luck. So a confirmation overrules every score that came
before it: its winner meets the target by the mean on new seeds, or the search must hit it anew.
"""

from sweep.search.contenders import Contender, confirmed
from sweep.search.means import Repeats, is_on_target
from sweep.search.ranking import current_configurations, has_hit_target
from sweep.store.state import State


def is_target_met(state: State) -> bool:
    """Whether the search need go no further."""
    if state.spec.stop.target is None:
        return False
    winners = (each for each in confirmed(state)[:1] if each.has_come_through)
    return any(is_on_target(state.spec, each.reruns) for each in winners) or bool(new_hits(state))


def is_target_overruled(state: State) -> bool:
    """Whether the search reached the target, and a confirmation did not bear that out."""
    return bool(_hits(state)) and not is_target_met(state)


def is_new_hit(state: State, repeats: Repeats) -> bool:
    """Whether a configuration has reached the target, and no confirmation has overruled that."""
    return has_hit_target(state, repeats) and _is_new(state, repeats, confirmed(state))


def new_hits(state: State) -> list[Repeats]:
    """Each configuration that `is_new_hit`."""
    contenders = confirmed(state)
    return [repeats for repeats in _hits(state) if _is_new(state, repeats, contenders)]


def _hits(state: State) -> list[Repeats]:
    if state.spec.stop.target is None:
        return []
    return [repeats for repeats in current_configurations(state) if has_hit_target(state, repeats)]


def _is_new(state: State, repeats: Repeats, contenders: list[Contender]) -> bool:
    if not contenders:
        return True
    asked = contenders[0].confirmation
    is_seen = all(asked.has_seen(trial, state.score(trial)) for trial in repeats)
    return not (is_seen or repeats[0].number in asked.contenders)

"""The order that `sweep confirm` gives the configurations that it has trained again."""

import math
from typing import NamedTuple

from sweep.search.means import (
    Repeats,
    standing_of,
)
from sweep.spec.objective import WORST, Standing
from sweep.spec.schema import Spec
from sweep.store.confirmations import Confirmation
from sweep.store.state import State


class Contender(NamedTuple):
    """A configuration in a confirmation: its trials in the search, and those with new seeds."""

    confirmation: Confirmation
    number: int
    repeats: Repeats
    reruns: Repeats

    @property
    def has_come_through(self) -> bool:
        """Whether it completed with every new seed."""
        return all(trial.status == "complete" for trial in self.reruns)


def confirmed(state: State) -> list[Contender]:
    """The contenders of the newest valid confirmation that has finished, best first."""

    def key(contender: Contender) -> tuple[bool, bool, Standing]:
        standing = standing_of(state.spec, contender.reruns)
        return standing[0] == 0, contender.has_come_through, standing

    for asked in state.valid_confirmations:
        contenders = [
            Contender(
                asked, n, state.repeats_of(state.trials[n]), state.confirmations.reruns(asked, n)
            )
            for n in asked.contenders
        ]
        ended = sum(state.confirmations.is_decided(t) for each in contenders for t in each.reruns)
        if ended == len(contenders) * len(asked.seeds) * (state.spec.folds or 1):
            return sorted(contenders, key=key, reverse=True)
    return []


def confirmed_places(spec: Spec, contenders: list[Contender]) -> dict[int, float]:
    """For each contender, a number that is above 0 if it goes before the unconfirmed."""
    places: dict[int, float] = {}
    for place, each in enumerate(reversed(contenders)):
        standing = standing_of(spec, each.reruns)
        if standing[1] > WORST and standing[0] < 0:
            places[each.number] = -math.inf  # it breaks `require`
        elif any(trial.status == "diverged" for trial in each.reruns):
            places[each.number] = -1
        # A baseline earns a place only by beating a leader that has one.
        elif each.has_come_through and (
            each.number in each.confirmation.leaders or max(places.values(), default=0) > 0
        ):
            places[each.number] = place + 1
    return places

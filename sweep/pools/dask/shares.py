"""Dealing a run's workers out to the Dask workers that offer room."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sweep.pools.dask.messages import Offer
from sweep.pools.resources import Resources, room_on, room_on_gpus, share_out, take_gpus
from sweep.spec.schema import Spec


class Share(NamedTuple):
    """One Dask worker's part of the run's workers."""

    resources: Resources
    size: int  # how many of its workers have a trial to train, and so are started


class Limits(NamedTuple):
    """The most workers that a run can use."""

    trials: int  # left to train
    workers: int | None  # in all
    each: int | None = None  # on one Dask worker, where that is not for its size to decide


def deal(
    spec: Spec, limits: Limits, offers: Sequence[Offer], taken: Iterable[tuple[Offer, Share]]
) -> list[Share | None]:
    """Gives each of `offers` its share, if any, of the workers that `taken` has left over.

    Workers are dealt one at a time and in turn, so that machines and GPUs fill evenly. The trials
    left decide only how many workers start, never how many threads each one gets.
    """
    free, wanted = limits.workers or math.inf, limits.trials
    loads: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for offer, share in taken:
        free, wanted = free - share.resources.workers, wanted - share.size
        loads[offer.host].update(gpu for gpus in share.resources.gpus for gpu in gpus)
    rooms = [limits.each or _room(spec, offer) for offer in offers]
    dealt: list[list[tuple[str, ...]]] = [[] for _ in offers]  # each worker's GPUs
    sizes = [0] * len(offers)
    for turn in range(max(rooms, default=0)):
        for index, offer in enumerate(offers):
            load = loads[offer.host]
            if free > 0 and turn < rooms[index] and (limits.each or _has_gpus(spec, offer, load)):
                dealt[index].append(take_gpus(offer.machine, spec, load))
                sizes[index] += wanted > 0
                free, wanted = free - 1, wanted - 1
    return [
        Share(share_out(offer.machine, spec, gpus), size) if size else None
        for offer, gpus, size in zip(offers, dealt, sizes, strict=True)
    ]


def _room(spec: Spec, offer: Offer) -> int:
    # As on one machine, a stated number of workers overrules the guess at their memory.
    return room_on(offer.machine._replace(memory=math.inf) if spec.workers else offer.machine, spec)


def _has_gpus(spec: Spec, offer: Offer, load: Counter[str]) -> bool:
    free = [gpu for gpu in offer.machine.gpus if load[gpu] < max(room_on_gpus(spec, 1), 1)]
    return not offer.machine.gpus or room_on_gpus(spec, len(free)) > 0

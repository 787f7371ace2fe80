"""Dealing a run's workers out to the Dask workers that offer room."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sweep.pools.dask.messages import Offer
from sweep.pools.resources import Resources, gpu_seats, room_on, share_out
from sweep.spec.schema import Spec


class Seats(NamedTuple):
    resources: Resources
    size: int  # how many of its workers have a trial to train, and so are started


class Limits(NamedTuple):
    trials: int  # left to train
    workers: int | None  # in all
    each: int | None = None  # on one Dask worker, where that is not for its size to decide


def deal(
    spec: Spec, limits: Limits, offers: Sequence[Offer], taken: Iterable[tuple[Offer, Seats]]
) -> list[Seats | None]:
    """One at a time and in turn, so that machines and GPUs fill evenly.

    The trials left decide only how many workers start, never how many threads each one gets.
    """
    free, wanted = limits.workers or math.inf, limits.trials
    loads: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for offer, seats in taken:
        free, wanted = free - seats.resources.workers, wanted - seats.size
        loads[offer.host].update(gpu for gpus in seats.resources.gpus for gpu in gpus)
    rooms = [limits.each or _room(spec, offer) for offer in offers]
    dealt: list[list[Resources]] = [[] for _ in offers]
    sizes = [0] * len(offers)
    for turn in range(max(rooms, default=0)):
        for index, offer in enumerate(offers):
            load = loads[offer.host]
            if free > 0 and turn < rooms[index] and (limits.each or _has_gpus(spec, offer, load)):
                dealt[index].append(share_out(offer.machine, spec, 1, load))
                sizes[index] += wanted > 0
                free, wanted = free - 1, wanted - 1
    return [
        Seats(_together(singles), size) if size else None
        for singles, size in zip(dealt, sizes, strict=True)
    ]


def _room(spec: Spec, offer: Offer) -> int:
    machine = offer.machine
    # As on one machine, a stated number of workers overrules the guess at their memory.
    return room_on(machine._replace(memory=math.inf) if spec.workers else machine, spec)


def _has_gpus(spec: Spec, offer: Offer, load: Counter[str]) -> bool:
    free = [gpu for gpu in offer.machine.gpus if load[gpu] < max(gpu_seats(spec, 1), 1)]
    return not offer.machine.gpus or gpu_seats(spec, len(free)) > 0


def _together(singles: list[Resources]) -> Resources:
    """Workers that were each planned as a machine's only one, sharing its threads."""
    threads = max(singles[0].threads // len(singles), 1)
    gpus = tuple(seat for single in singles for seat in single.gpus)
    return Resources(len(singles), threads, gpus, singles[0].hides_gpus)

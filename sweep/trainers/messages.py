"""What the coordinator and a worker say to each other. Plain data, so it always unpickles."""

from typing import Any, NamedTuple, Protocol

from sweep.errors import Key
from sweep.spec.space import Params
from sweep.store.history import Report


class Link(Protocol):
    """The worker's end of its connection."""

    def send(self, message: Any, /) -> None: ...
    def recv(self) -> Any: ...
    def poll(self) -> bool: ...


# From the coordinator.


class Member(NamedTuple):
    number: int
    name: str
    params: Params
    seed: int
    attempt: int
    journal_epoch: int
    journal_attempt: int
    records: list[tuple[int, float]]  # each epoch that set a new best, with the signed value
    parent: tuple[str, int] | None  # the folder and epoch that a child starts from
    void: int = 0  # checkpoints up to this attempt do not count


class Assignment(NamedTuple):
    """Train these trials until that epoch, or to their own end."""

    members: list[Member]
    until: int | None
    judged: bool  # every report waits for a Verdict
    share: int = 1  # the trials that each worker can expect, so that stacks come out even


class Verdict(NamedTuple):
    go_on: bool
    until: int | None


class Halt(NamedTuple):
    """The run is ending: save at the next chance, and stop."""


# From a worker.


class Ready(NamedTuple):
    """The trainer is loaded and checked."""


class GpuUnusable(NamedTuple):
    """Comes before Ready, from a worker that has a GPU and will train on the CPU."""

    warning: str


class Refused(NamedTuple):
    """The run cannot go on: bad input if `is_input`, else a fault such as a full disk."""

    message: str
    is_input: bool
    key: Key | None = None


class Declined(NamedTuple):
    """These members were not started. Their shape stacks `width` wide at most."""

    numbers: list[int]
    width: int


class Started(NamedTuple):
    number: int
    epoch: int
    missed: list[Report]
    damaged: list[str]


class Progress(NamedTuple):
    number: int
    report: Report
    saved: bool
    waiting: bool  # for a Verdict


class Amended(NamedTuple):
    """More metrics for the latest epoch, or corrected ones."""

    number: int
    metrics: dict[str, float]


class Ended(NamedTuple):
    """`status` is a trial's status, or "crashed"."""

    number: int
    status: str
    seconds: float = 0.0  # since its last report
    saved: int = 0
    early: bool = False
    error: str | None = None


class Idle(NamedTuple):
    """The assignment is over. A worker that has `leaked` asks to be replaced."""

    leaked: bool

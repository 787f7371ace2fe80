"""What the processes of a run say to each other, and what the journal records.

Messages pass between the coordinator and one worker, in order. A worker says `Ready`, gets an
`Assignment`, says `Started`, `Progress` and `Ended` for each of its trials, and then `Idle`. The
coordinator turns those into events, which are the journal's lines. docs/guarantees.md lists them.
"""

from typing import Any, Literal, NamedTuple, NotRequired, Protocol, TypedDict

from sweep.errors import Key
from sweep.spec.space import Params

Status = Literal[
    "pending", "running", "interrupted", "paused", "complete", "pruned", "diverged", "failed"
]
Ending = Status | Literal["crashed"]  # a crash becomes "interrupted" while retries are left


class Report(NamedTuple):
    """The metrics of one epoch, and the time since the report before."""

    epoch: int
    seconds: float
    metrics: dict[str, float]


# Messages from the coordinator.


class AssignedTrial(NamedTuple):
    """What a worker must know to start or resume one trial."""

    number: int
    name: str  # of its folder
    params: Params
    seed: int
    attempt: int
    journal_epoch: int  # the journal knows the trial up to this epoch of `journal_attempt`
    journal_attempt: int
    records: list[tuple[int, float]]  # each epoch that set a new best, with its merit
    parent: tuple[str, int] | None  # the folder and epoch that a child starts from
    void: int = 0  # checkpoints up to this attempt do not count


class Assignment(NamedTuple):
    """Train these trials, as one stack, until that epoch or else to their own end."""

    trials: list[AssignedTrial]
    until: int | None
    asks_every_epoch: bool  # whether every report waits for a Verdict
    share: int = 1  # the trials that each worker can expect, so that stacks come out even


class Verdict(NamedTuple):
    """The scheduler's answer to a report: whether the trial goes on, and until which epoch."""

    go_on: bool
    until: int | None


class Halt(NamedTuple):
    """The run is ending: save at the next chance, and stop."""


ToWorker = Assignment | Verdict | Halt

# Messages from a worker.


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
    """These assigned trials were not started. Their shape stacks `width` wide at most."""

    numbers: list[int]
    width: int


class Started(NamedTuple):
    """A trial goes on after `epoch`, the epoch of the checkpoint that the worker found."""

    number: int
    epoch: int
    missed: list[Report]  # which that checkpoint holds and the journal does not
    damaged: list[str]  # newer checkpoints that could not be used


class Progress(NamedTuple):
    """A trial has reported an epoch."""

    number: int
    report: Report
    saved: bool
    waiting: bool  # for a Verdict


class Amended(NamedTuple):
    """More metrics for a trial's latest epoch, or corrected ones."""

    number: int
    metrics: dict[str, float]


class Ended(NamedTuple):
    """A trial's attempt is over."""

    number: int
    status: Ending
    seconds: float = 0.0  # since its last report
    saved: int = 0  # the epoch of its latest checkpoint
    early: bool = False  # whether it ended by itself, short of the budget
    error: str | None = None


class Idle(NamedTuple):
    """The assignment is over. A worker that has `leaked` memory asks to be replaced."""

    leaked: bool


class Died(NamedTuple):
    """A worker's last message, which its pool sends for it."""

    cause: str
    is_crash: bool = True  # false when its trials are not to blame


FromWorker = (
    Ready | GpuUnusable | Refused | Declined | Started | Progress | Amended | Ended | Idle | Died
)


class Link(Protocol):
    """The worker's end of its connection to the coordinator."""

    def send(self, message: FromWorker, /) -> None: ...
    def recv(self) -> ToWorker: ...
    def poll(self) -> bool: ...


# Events. They are plain dicts, since a long study has millions and each is read as JSON.


class RunEvent(TypedDict):
    """A run began."""

    event: Literal["run"]
    time: float
    spec: dict[str, Any]
    base: str
    defaults: Params
    sources: dict[str, str]
    revision: int


class TrialEvent(TypedDict):
    """A trial was created."""

    event: Literal["trial"]
    trial: int
    name: str
    params: Params
    seed: int
    parent: NotRequired[int]
    parent_epoch: NotRequired[int]
    notes: NotRequired[dict[str, Any]]


class StartEvent(TypedDict):
    """An attempt began after `epoch`. The trial's later reports are discarded."""

    event: Literal["start"]
    trial: int
    attempt: int
    epoch: int


class EpochEvent(TypedDict):
    """A trial reported an epoch, which replaces any from that epoch on."""

    event: Literal["epoch"]
    trial: int
    epoch: int
    seconds: float
    metrics: dict[str, float]
    saved: NotRequired[bool]


class AmendEvent(TypedDict):
    """A trial's latest report gained metrics."""

    event: Literal["amend"]
    trial: int
    metrics: dict[str, float]


class EndEvent(TypedDict):
    """An attempt ended. The optional fields are those of `Ended`."""

    event: Literal["end"]
    trial: int
    status: Status
    time: float | None
    seconds: NotRequired[float]
    saved: NotRequired[int]
    early: NotRequired[bool]
    crashed: NotRequired[bool]
    error: NotRequired[str]


class ReopenEvent(TypedDict):
    """A trial has more to train. With `restart`, its history and checkpoints are void."""

    event: Literal["reopen"]
    trial: int
    restart: NotRequired[bool]


class DropEvent(TypedDict):
    """`checkpoints.top` removed a trial's checkpoints."""

    event: Literal["drop"]
    trial: int


class SyncedEvent(TypedDict):
    """That many events, and their checkpoints, are on the disk."""

    event: Literal["synced"]
    events: int


Event = (
    RunEvent
    | TrialEvent
    | StartEvent
    | EpochEvent
    | AmendEvent
    | EndEvent
    | ReopenEvent
    | DropEvent
    | SyncedEvent
)

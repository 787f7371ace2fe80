"""What the processes of a run say to each other, and what the journal records.

Messages pass between the coordinator and one worker, in order. A worker says `Ready`, gets an
`Assignment`, says `Started`, `Progress` and `Ended` for each of its trials, and then `Idle`. The
coordinator turns those into events, which are the journal's lines. docs/guarantees.md lists them.
"""

from typing import Any, Literal, NamedTuple, NotRequired, Protocol, TypedDict

from sweep.errors import Key
from sweep.spec.objective import Standing
from sweep.spec.space import Params
from sweep.spec.suggested import Draw, StoredDomain

Status = Literal[
    "pending", "running", "interrupted", "paused", "complete", "pruned", "diverged", "failed"
]
Stamp = tuple[int, int, int]  # a file's size, mtime and ctime: if they are equal, so is its content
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
    records: list[tuple[int, Standing]]  # each epoch that set a new best
    parent: tuple[str, int] | None  # the folder and epoch that a child starts from
    void: int = 0  # checkpoints up to this attempt do not count
    finished: int = 0  # the latest attempt that ended by itself, at the budget or a rung
    is_extension: bool = False  # whether that attempt gave a finished result
    extends: int = 0  # the last epoch of that result, if it was for a smaller budget
    fold: int | None = None
    draw: Draw = Draw()
    suggested: Params | None = None  # the values that earlier attempts asked for
    first_name: str = ""  # of its folder, if that has been renamed


class Assignment(NamedTuple):
    """Train these trials, as one stack, until that epoch or else to their own end."""

    trials: list[AssignedTrial]
    until: int | None
    asks_every_epoch: bool  # whether every report waits for a Verdict
    share: int = 1  # the trials that each worker can expect, so that stacks come out even


class Verdict(NamedTuple):
    """The answer to a message that waits for one: whether to go on, and until which epoch."""

    go_on: bool
    until: int | None


class Halt(NamedTuple):
    """The run is ending: save at the next chance, and stop."""


class Stop(NamedTuple):
    """This trial is to end for good, at its next report."""

    number: int


class Leave(NamedTuple):
    """There is no more work: end as a program does, and then say Idle."""


class Address(NamedTuple):
    """Where a worker's framework may listen, under `nodes`."""

    host: str
    port: int  # TensorFlow's
    master_port: int  # PyTorch's


class Introduction(NamedTuple):
    """The answer to Joining: the worker's rank in its team, and the address of every rank."""

    rank: int
    addresses: list[Address]


class Met(NamedTuple):
    """The answer to a Meeting: each rank's value, and the chief's `news`."""

    values: list[Any]
    news: list["ToWorker"]


ToWorker = Introduction | Met | Assignment | Verdict | Halt | Stop | Leave

# Messages from a worker.


class Ready(NamedTuple):
    """The trainer is loaded and checked."""

    mixes_stacks: bool = False  # it takes trials of any shapes and seeds together


class Noted(NamedTuple):
    """Comes first, from a worker whose trainer has something that the user should know."""

    notes: tuple[str, ...]


class GpuUnusable(NamedTuple):
    """Comes before Ready, from a worker that has a GPU and will train on the CPU."""

    warning: str


class Refused(NamedTuple):
    """The run cannot go on: bad input if `is_input`, else a fault such as a full disk."""

    message: str
    is_input: bool
    key: Key | None = None


class OpenedFile(NamedTuple):
    """A file that the user's code read."""

    path: str
    stamp: Stamp  # as it was opened
    is_import: bool


class Opened(NamedTuple):
    """Files that this worker had not seen as they are now. It waits for a Verdict on them."""

    files: list[OpenedFile]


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


class Restarted(NamedTuple):
    """A trial could not go on from its latest checkpoint, and trains again from after `epoch`."""

    number: int
    reason: str
    epoch: int = 0


class Progress(NamedTuple):
    """A trial has reported an epoch."""

    number: int
    report: Report
    saved: bool
    waiting: bool  # for the scheduler's Verdict
    wants_receipt: bool = False  # it waits for a Verdict that only says that the journal has this


class Amended(NamedTuple):
    """More metrics for a trial's latest epoch, or corrected ones."""

    number: int
    metrics: dict[str, float]
    returned: bool = False  # they are the trial's result, whatever it has reported


class Suggested(NamedTuple):
    """A trial asked for a parameter that the sweep file does not declare, and got `value`."""

    number: int
    name: str
    value: Any
    domain: StoredDomain


class Attributed(NamedTuple):
    """A trial called `set_user_attr`."""

    number: int
    name: str
    value: Any


class Ended(NamedTuple):
    """A trial's attempt is over."""

    number: int
    status: Ending
    seconds: float = 0.0  # since its last report
    saved: int = 0  # the epoch of its latest checkpoint
    early: bool = False  # whether it ended by itself, short of the budget
    error: str | None = None
    out_of_memory: bool = False
    read: list[str] | None = None  # the declared parameters that it read, if it calls `suggest_*`


class Idle(NamedTuple):
    """The assignment is over. A worker that has `leaked` memory asks to be replaced."""

    leaked: bool


class Died(NamedTuple):
    """A worker's last message, which its pool sends for it."""

    cause: str
    is_crash: bool = True  # false when its trials are not to blame
    out_of_memory: bool = False


class Joining(NamedTuple):
    """Under `nodes`, a worker's first message. It loads the trainer once it has a team."""

    address: Address


class Meeting(NamedTuple):
    """A rank waits until all are `doing` the same."""

    doing: str
    value: Any
    news: list[ToWorker]  # what it has been told since the last, for every rank to heed


class Returned(NamedTuple):
    """The chief's function has returned, and what it says next is that function's result."""


class StopOthers(NamedTuple):
    """The chief's program `has_failed`, or is to be stopped. It waits for Met.

    That comes only if no rank has crashed, and the other ranks are then told to Halt.
    """

    has_failed: bool


FromWorker = (
    Joining
    | Meeting
    | Returned
    | StopOthers
    | Ready
    | Noted
    | GpuUnusable
    | Refused
    | Opened
    | Declined
    | Started
    | Restarted
    | Progress
    | Amended
    | Suggested
    | Attributed
    | Ended
    | Idle
    | Died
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
    base: str  # the sweep file's folder, relative to the study
    defaults: Params  # of the trainer's parameters
    sources: dict[str, str]  # the fingerprint of each file that is known to count beforehand
    revision: int  # how many changes to the code or data have been accepted
    owner: NotRequired[str | None]  # the name of the sweep file in `base`
    secrets: NotRequired[str]  # a salted digest of what the stored command leaves out
    engine: NotRequired[int]  # for a `model`: the engine's REVISION
    placed: NotRequired[str]  # the name of the study's folder, if sweep chose it


class SeenFile(TypedDict):
    """What the study knows of a file that its trials read."""

    fingerprint: str
    stamp: Stamp
    at: NotRequired[str]  # the whole path, for a file outside the sweep file's folder
    unread: NotRequired[bool]  # the trainer names it, but Python has not been seen to open it


class FilesEvent(TypedDict):
    """Trials read these files, which are named relative to the sweep file. None forgets one."""

    event: Literal["files"]
    files: dict[str, SeenFile | None]


class ResultEvent(TypedDict):
    """A run ended with these winners. It is `finished` if its file left nothing to train."""

    event: Literal["result"]
    time: float
    winners: list[int]
    finished: bool


class TrialEvent(TypedDict):
    """A trial was created."""

    event: Literal["trial"]
    trial: int
    name: str
    params: Params
    seed: int
    fold: NotRequired[int]  # of as many as the latest run had
    parent: NotRequired[int]
    parent_epoch: NotRequired[int]
    notes: NotRequired[dict[str, Any]]
    draw: NotRequired[int]  # tells apart configurations whose declared values are equal
    places: NotRequired[dict[str, float]]  # as in `Draw`
    request: NotRequired[str]  # the name of the request that added it, on top of the budget
    asked: NotRequired[Params]  # the values that it is to be suggested
    confirms: NotRequired[int]  # the first trial of the configuration that it trains again


class SuggestEvent(TypedDict):
    """The fields are those of `Suggested`."""

    event: Literal["suggest"]
    trial: int
    name: str
    value: Any
    domain: StoredDomain


class AttributeEvent(TypedDict):
    """A trial set one of its user attributes."""

    event: Literal["attribute"]
    trial: int
    name: str
    value: Any


class RenameEvent(TypedDict):
    """A trial's folder was named after its suggested values."""

    event: Literal["rename"]
    trial: int
    name: str


class ImportEvent(TypedDict):
    """A trial that another tool finished was added as history."""

    event: Literal["import"]
    source: str  # which is the same whenever that trial is imported
    params: Params
    places: dict[str, float]
    status: Status
    metrics: dict[str, float]


class StartEvent(TypedDict):
    """An attempt began after `epoch`. The trial's later reports are discarded."""

    event: Literal["start"]
    trial: int
    attempt: int
    epoch: int
    restart: NotRequired[bool]  # the checkpoints of earlier attempts are void


class EpochEvent(TypedDict):
    """A trial reported an epoch, which replaces any from that epoch on."""

    event: Literal["epoch"]
    trial: int
    epoch: int
    seconds: float
    metrics: dict[str, float]
    saved: NotRequired[bool]


class AmendEvent(TypedDict):
    """A trial's latest report gained metrics, or its function `returned` its result."""

    event: Literal["amend"]
    trial: int
    metrics: dict[str, float]
    returned: NotRequired[bool]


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
    out_of_memory: NotRequired[bool]
    read: NotRequired[list[str]]
    log: NotRequired[str]  # the end of a failed trial's log, where that needed masking


class ExcuseEvent(TypedDict):
    """The run was suspended, so this much of a trial's time does not count towards `timeout`."""

    event: Literal["excuse"]
    trial: int
    seconds: float


class ReopenEvent(TypedDict):
    """A trial has more to train. With `restart`, its history and checkpoints are void."""

    event: Literal["reopen"]
    trial: int
    restart: NotRequired[bool]


class StopEvent(TypedDict):
    """`sweep stop` ended a trial for good. If it was training, its attempt is still to end."""

    event: Literal["stop"]
    trial: int
    time: float


class ConfirmEvent(TypedDict):
    """`sweep confirm` chose these configurations, each by its first trial, and these seeds."""

    event: Literal["confirm"]
    leaders: list[int]
    baseline: int | None
    seeds: list[int]


class DropEvent(TypedDict):
    """`clean` or `checkpoints.top` removed a trial's checkpoints, or its folder was `deleted`."""

    event: Literal["drop"]
    trial: int
    deleted: NotRequired[bool]


class SyncedEvent(TypedDict):
    """That many events, and their checkpoints, are on the disk."""

    event: Literal["synced"]
    events: int


Event = (
    RunEvent
    | TrialEvent
    | SuggestEvent
    | AttributeEvent
    | RenameEvent
    | ImportEvent
    | StartEvent
    | EpochEvent
    | AmendEvent
    | EndEvent
    | ReopenEvent
    | StopEvent
    | ConfirmEvent
    | DropEvent
    | SyncedEvent
    | FilesEvent
    | ResultEvent
    | ExcuseEvent
)

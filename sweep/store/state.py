"""The study's state: a pure fold over the journal's events. docs/guarantees.md lists them."""

from dataclasses import dataclass, field
from typing import Any, assert_never

from sweep.protocol import (
    AmendEvent,
    DropEvent,
    EndEvent,
    EpochEvent,
    Event,
    ReopenEvent,
    RunEvent,
    StartEvent,
    Status,
    SyncedEvent,
    TrialEvent,
)
from sweep.spec.domains import canonical, same
from sweep.spec.names import configuration_key
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.store.history import History, has_diverged

UNFINISHED = ("pending", "running", "interrupted")


@dataclass(slots=True, eq=False)
class TrialState:
    number: int
    name: str
    params: Params
    seed: int
    defaults: Params = field(default_factory=dict)  # as they were when it was created
    parent: int | None = None
    parent_epoch: int = 0  # the epoch of the parent's checkpoint that it starts from
    notes: dict[str, Any] = field(default_factory=dict)  # what its sampler must remember
    status: Status = "pending"
    history: History = field(default_factory=History)
    scored: int | None = None  # the row of history that gives the score
    configuration: Params | None = None  # its place in today's space; None outside it
    attempt: int = 0
    crashes: int = 0
    seconds: float = 0.0  # over all attempts
    seconds_excused: float = 0.0  # spent before --retry-failed, so not counted by `timeout`
    saved: int = 0  # the epoch of its latest checkpoint
    spent: int | None = 0  # the budget that it used up; None if it ended by itself
    void: int = 0  # it starts again, so checkpoints up to this attempt do not count
    dropped: bool = False  # `checkpoints.top` removed its checkpoints
    unscored: bool = False  # it failed only for never reporting the objective
    error: str | None = None
    revision: int = 0
    finished_at: float | None = None  # seconds since 1970

    @property
    def epoch(self) -> int:
        return self.history.epochs[-1] if self.history.epochs else 0

    @property
    def best_epoch(self) -> int | None:
        return None if self.scored is None else self.history.epochs[self.scored]

    @property
    def early(self) -> bool:
        return self.spent is None

    @property
    def current(self) -> bool:
        return self.configuration is not None

    def value(self, metric: str) -> float | None:
        """`metric` at the scored epoch. A failed or diverged trial has none."""
        if self.scored is None or self.status in ("failed", "diverged"):
            return None
        column = self.history.metrics.get(metric)
        return column[self.scored] if column else None


@dataclass(frozen=True)
class Run:
    """One use of `sweep run` that had something to record."""

    spec: Spec
    time: float
    base: str  # the sweep file's folder, relative to the study
    defaults: Params
    sources: dict[str, str]  # the fingerprint of each file that results depend on
    revision: int


class State:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.trials: list[TrialState] = []
        self.events = 0
        self._objectives: list[str] = []
        # The number of the last event of each trial whose checkpoints may not be on the disk yet.
        self.unsynced: dict[int, int] = {}
        self._configurations: dict[str, list[TrialState]] = {}
        self._repeats_of: dict[int, list[TrialState]] = {}
        self._grouped = 0  # how many trials those two cover

    @property
    def run(self) -> Run:
        return self.runs[-1]

    @property
    def spec(self) -> Spec:
        return self.runs[-1].spec

    def score(self, trial: TrialState) -> float | None:
        return trial.value(self.spec.objective.metric)

    def metric_names(self) -> list[str]:
        return list({name: None for trial in self.trials for name in trial.history.metrics})

    @property
    def configurations(self) -> dict[str, list[TrialState]]:
        """Current trials by `key_of`, oldest first. Repeats differ only in seed."""
        self._group()
        return self._configurations

    def repeats_of(self, trial: TrialState) -> list[TrialState]:
        """A current trial and its repeats."""
        self._group()
        return self._repeats_of[trial.number]

    def roots(self) -> list[list[TrialState]]:
        """The configurations that a sampler proposed, as against a scheduler's children."""
        return [repeats for repeats in self.configurations.values() if repeats[0].parent is None]

    def requested(self) -> list[list[TrialState]]:
        """The configurations and repeats that today's `trials` and `repeats` cover."""
        children = [
            repeats for repeats in self.configurations.values() if repeats[0].parent is not None
        ]
        return [
            [trial for trial in repeats if trial.seed in self.spec.seeds]
            for repeats in (*self.roots()[: self.spec.configurations], *children)
        ]

    def key_of(self, trial: TrialState) -> str:
        # A child also depends on where it started, so it is never a repeat of another trial.
        key = configuration_key(trial.configuration or trial.params, self.run.defaults)
        return key if trial.parent is None else f"{key}<{trial.parent}@{trial.parent_epoch}"

    def interrupt_running(self) -> None:
        for trial in self.trials:
            if trial.status == "running":
                trial.status = "interrupted"

    def apply(self, event: Event) -> None:
        self.events += 1
        match event["event"]:
            case "epoch":
                self._on_epoch(event)
            case "trial":
                self._on_trial(event)
            case "start":
                self._on_start(event)
            case "end":
                self._on_end(event)
            case "amend":
                self._on_amend(event)
            case "reopen":
                self._on_reopen(event)
            case "drop":
                self._on_drop(event)
            case "synced":
                self._on_synced(event)
            case "run":
                self._on_run(event)
            case _:
                assert_never(event)

    def _on_run(self, event: RunEvent) -> None:
        before = self.spec if self.runs else None
        spec = Spec.model_validate(event["spec"])
        self.runs.append(
            Run(
                spec,
                event["time"],
                event["base"],
                event["defaults"],
                event["sources"],
                event["revision"],
            )
        )
        self._objectives = [objective.metric for objective in spec.objectives]
        self.interrupt_running()
        if before is None:
            return
        if canonical([before.params, self.runs[-2].defaults]) != canonical(
            [spec.params, self.run.defaults]
        ):
            for trial in self.trials:
                trial.configuration = self._place(trial)
            self._configurations, self._repeats_of, self._grouped = {}, {}, 0
        if (before.objectives, before.score) != (spec.objectives, spec.score):
            for trial in self.trials:
                self._score_again(trial)
                if trial.unscored and trial.scored is not None:
                    trial.status, trial.error, trial.unscored = "complete", None, False

    def _on_trial(self, event: TrialEvent) -> None:
        if event["trial"] != len(self.trials):
            raise ValueError(f"expected trial {len(self.trials)}")
        params = event["params"]
        self.trials.append(
            TrialState(
                event["trial"],
                event["name"],
                params,
                event["seed"],
                self.run.defaults,
                event.get("parent"),
                event.get("parent_epoch", 0),
                event.get("notes", {}),
                configuration=params,
                revision=self.run.revision,
            )
        )

    def _on_start(self, event: StartEvent) -> None:
        trial = self.trials[event["trial"]]
        trial.status, trial.attempt, trial.error = "running", event["attempt"], None
        trial.saved, trial.revision = event["epoch"], self.run.revision
        self._discard_after(trial, event["epoch"])

    def _on_epoch(self, event: EpochEvent) -> None:
        # Nearly every event is one of these, so this avoids properties and needless calls.
        trial = self.trials[event["trial"]]
        epoch, seconds, epochs = event["epoch"], event["seconds"], trial.history.epochs
        if epochs and epochs[-1] >= epoch:
            self._discard_after(trial, epoch - 1)
        trial.history.append(epoch, seconds, event["metrics"])
        trial.seconds += seconds
        self._consider(trial, len(epochs) - 1, event["metrics"])
        if event.get("saved"):
            trial.saved = epoch
            self.unsynced[trial.number] = self.events

    def _on_amend(self, event: AmendEvent) -> None:
        trial = self.trials[event["trial"]]
        trial.history.amend(event["metrics"])
        row = len(trial.history) - 1
        if trial.scored == row and (
            self.spec.objective.metric in event["metrics"] or has_diverged(event["metrics"], [])
        ):
            self._score_again(trial)
        else:
            self._consider(trial, row, trial.history.row(row))

    def _on_end(self, event: EndEvent) -> None:
        trial = self.trials[event["trial"]]
        trial.status, trial.error = event["status"], event.get("error")
        trial.finished_at = event["time"]
        trial.spent = None if event.get("early") else max(self.spec.epochs or 0, trial.epoch)
        trial.seconds += event.get("seconds", 0)
        trial.crashes += event.get("crashed", False)
        trial.saved = event.get("saved", trial.saved)
        if trial.saved:
            self.unsynced[trial.number] = self.events
        if trial.status == "complete":
            missing = [metric for metric in self._objectives if trial.value(metric) is None]
            if missing:
                reported = ", ".join(trial.history.metrics) or "nothing"
                trial.status, trial.unscored = "failed", True
                trial.error = f"the trainer never reported {missing[0]}. It reported {reported}."

    def _on_drop(self, event: DropEvent) -> None:
        trial = self.trials[event["trial"]]
        trial.dropped, trial.saved = True, 0
        self.unsynced[trial.number] = self.events

    def _on_reopen(self, event: ReopenEvent) -> None:
        trial = self.trials[event["trial"]]
        if trial.status == "failed":
            trial.crashes, trial.seconds_excused = 0, trial.seconds
        trial.status, trial.error = "pending", None
        trial.dropped = trial.unscored = False
        if event.get("restart"):
            trial.void, trial.saved = trial.attempt, 0
            self._discard_after(trial, 0)

    def _on_synced(self, event: SyncedEvent) -> None:
        self.unsynced = {n: last for n, last in self.unsynced.items() if last > event["events"]}

    def _group(self) -> None:
        """Only on demand, since most readers have no need of it."""
        for trial in self.trials[self._grouped :]:
            if trial.current:
                repeats = self._repeats_of[trial.number] = self._configurations.setdefault(
                    self.key_of(trial), []
                )
                repeats.append(trial)
        self._grouped = len(self.trials)

    def _place(self, trial: TrialState) -> Params | None:
        today = self.run.defaults
        former = {k: v for k, v in trial.defaults.items() if k in today and not same(v, today[k])}
        return self.spec.space.project(former | trial.params, today)

    def _discard_after(self, trial: TrialState, epoch: int) -> None:
        if trial.epoch > epoch:
            trial.history.discard_after(epoch)
            self._score_again(trial)

    def _score_again(self, trial: TrialState) -> None:
        trial.scored = None
        for index in range(len(trial.history)):
            self._consider(trial, index, trial.history.row(index))

    def _consider(self, trial: TrialState, index: int, metrics: dict[str, float]) -> None:
        spec = self.runs[-1].spec
        objective = spec.objective
        if objective.metric not in metrics:
            return
        if spec.score == "best" and trial.scored is not None:
            best = trial.history.metrics[objective.metric][trial.scored]
            if objective.merit(metrics[objective.metric]) <= objective.merit(best):
                return
        if not has_diverged(metrics, self._objectives):
            trial.scored = index

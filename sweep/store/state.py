"""The study's state: a pure fold over the journal's events, which sweep/protocol.py defines.

Nothing that was trained is forgotten when the sweep file is edited. Each `run` event only decides
again which trials count, and how much of each. A file that the study has finished before gets back
the results that it had then.
"""

from dataclasses import dataclass, replace
from typing import Any, assert_never

from sweep.protocol import (
    AmendEvent,
    DropEvent,
    EndEvent,
    EpochEvent,
    Event,
    ImportEvent,
    ReopenEvent,
    ResultEvent,
    RunEvent,
    SeenFile,
    StartEvent,
    SuggestEvent,
    TrialEvent,
)
from sweep.spec.domains import canonical, same
from sweep.spec.names import configuration_key
from sweep.spec.schema import Spec
from sweep.spec.space import Params
from sweep.spec.suggested import Draw
from sweep.store.confirmations import Confirmation, Confirmations
from sweep.store.suggestions import SuggestedSpace
from sweep.store.training import UNFINISHED, Training, budget_of
from sweep.store.trial_state import TrialState

__all__ = ["UNFINISHED", "Run", "State", "TrialState"]

Results = dict[int, Training]  # how each trial that counted stood, by its number


@dataclass
class Run:
    """One use of `sweep run` that had something to record. `RunEvent` explains the fields."""

    spec: Spec
    time: float
    base: str
    defaults: Params
    sources: dict[str, str]
    revision: int
    secrets: str | None = None
    engine: int | None = None
    is_format_1: bool = False
    ended_at: float = 0.0  # the last time that the journal has of it

    @property
    def flags(self) -> dict[str, Any]:
        """The flags that give a sweep file this run's budget, which the file may not show."""
        return {"trials": self.spec.trials, "epochs": self.spec.epochs}

    @property
    def scoring(self) -> tuple[Any, ...]:
        """All that decides which epoch gives a trial its score."""
        return tuple(self.spec.objectives), self.spec.score, frozenset(self.spec.requirements)

    @property
    def terms(self) -> tuple[Any, ...]:
        """All that must stay the same for a confirmation to hold."""
        return self.scoring, self.spec.epochs, self.spec.folds, self.revision

    @property
    def search(self) -> tuple[Any, ...]:
        """All that decides which trials train and how they rank. Equal for harmless edits."""
        spec = self.spec
        ranking = (self.scoring, spec.stop.target)
        amounts = (spec.most_configurations, spec.repeats, spec.folds, spec.epochs)
        choices = canonical([spec.sampler, spec.scheduler, spec.start_with, self.defaults])
        return spec.space, ranking, amounts, choices, self.revision


class State:
    """Everything that the journal's events add up to."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.trials: list[TrialState] = []
        self.files: dict[str, SeenFile] = {}  # that trials have read
        self.suggested = SuggestedSpace()
        self.imported: list[TrialState] = []
        self.added: dict[str, TrialState] = {}  # the first trial that each request made
        self.confirmations = Confirmations()
        self._widened: Spec | None = None
        self.events = 0
        # The number of the last event of each trial whose checkpoints may not be on the disk yet.
        self.unsynced: dict[int, int] = {}
        self.is_finished = False  # whether the journal says that today's file left nothing to do
        self.is_restored = False  # whether today's file is one that was finished before
        self._returns_scores = False  # whether today's code was seen to, after its reports
        self._past: list[tuple[tuple[Any, ...], Results]] = []  # by `Run.search`
        self._configurations: dict[str, list[TrialState]] = {}
        self._repeats_of: dict[int, list[TrialState]] = {}
        self._grouped = 0  # how many trials those two cover

    @property
    def run(self) -> Run:
        """The latest run."""
        return self.runs[-1]

    @property
    def spec(self) -> Spec:
        """The sweep file of the latest run, with any suggested parameters in its space."""
        return self._widened or self.runs[-1].spec

    @property
    def has_suggestions(self) -> bool:
        """Whether the function asks for parameters that today's file does not declare."""
        return self.spec is not self.run.spec

    @property
    def wanted(self) -> int:
        """How many configurations the study is to train.

        Imported trials use up `trials` too, and added ones come on top.
        """
        spec, budget = self.spec, self.spec.configurations
        if spec.trials and self.imported:
            budget = min(budget, max(spec.trials - len(self.imported), 0))
        if not (added := sum(trial.current for trial in self.added.values())):
            return budget
        return budget + added if self.has_suggestions else int(min(budget + added, spec.space.size))

    @property
    def valid_confirmations(self) -> list[Confirmation]:
        """Those that no edit has overtaken, newest first."""
        return [
            each
            for each in reversed(self.confirmations.asked)
            if each.terms == self.run.terms and all(self.trials[n].current for n in each.contenders)
        ]

    @property
    def reruns(self) -> list[TrialState]:
        """The trials of the newest valid confirmation."""
        return [
            trial
            for confirmation in self.valid_confirmations[:1]
            for contender in confirmation.contenders
            for trial in self.confirmations.reruns(confirmation, contender)
        ]

    def declared_of(self, trial: TrialState) -> Params:
        """The trial's parameters, less those that its function asks for by itself."""
        params = trial.params if trial.configuration is None else trial.configuration
        if not trial.suggested:
            return params
        declared = self.run.spec.params
        return {k: v for k, v in params.items() if k in declared or k not in trial.suggested}

    def draw_of(self, trial: TrialState) -> Draw:
        """What decides the values that the trial's function is suggested. Repeats share it."""
        origin = trial if trial.confirms is None else self.trials[trial.confirms]
        repeats = self.repeats_of(origin) if origin.current else [origin]
        others = (each for each in repeats if each is not trial and each.epoch)
        settled = {name: each.params[name] for each in others for name in each.suggested}
        return Draw(self.spec.seed, repeats[0].number, repeats[0].places, settled)

    def score(self, trial: TrialState) -> float | None:
        """The trial's value of the first objective."""
        return trial.value(self.spec.objective.metric)

    def is_feasible(self, trial: TrialState) -> bool | None:
        """Whether the trial meets `require` at its scored epoch. None if it has no score."""
        if self.score(trial) is None:
            return None
        return not self.spec.shortfall(trial.ranked_values(self.spec))

    def metric_names(self) -> list[str]:
        """Every metric that any trial has reported."""
        return list({name: None for trial in self.trials for name in trial.history.metrics})

    @property
    def configurations(self) -> dict[str, list[TrialState]]:
        """The trials that count, by `key_of`, oldest first. Repeats differ in seed or fold."""
        self._group()
        return self._configurations

    def repeats_of(self, trial: TrialState) -> list[TrialState]:
        """A trial that counts, and its repeats."""
        self._group()
        return self._repeats_of[trial.number]

    def lineage_of(self, trial: TrialState) -> list[TrialState]:
        """The trial's ancestors, oldest first, and then itself. For a rerun, that of its origin."""
        line = [trial if trial.confirms is None else self.trials[trial.confirms]]
        while (parent := line[0].parent) is not None:
            line.insert(0, self.trials[parent])
        return line

    def roots(self) -> list[list[TrialState]]:
        """The configurations that a sampler proposed, as against a scheduler's children."""
        return [repeats for repeats in self.configurations.values() if repeats[0].parent is None]

    def requested(self) -> list[list[TrialState]]:
        """The configurations that today's `trials` covers, the added ones, and their children."""
        beyond = {repeats[0] for repeats in self._beyond_budget()}
        return [repeats for repeats in self.configurations.values() if repeats[0] not in beyond]

    def _beyond_budget(self) -> list[list[TrialState]]:
        return [each for each in self.roots() if not each[0].request][self.spec.configurations :]

    def key_of(self, trial: TrialState) -> str:
        """Text that is the same for a trial and its repeats."""
        # A child also depends on where it started, so it is never a repeat of another trial.
        key = configuration_key(self.declared_of(trial), self.run.defaults)
        key += "" if trial.draw is None else f"#{trial.draw}"
        return key if trial.parent is None else f"{key}<{trial.parent}@{trial.parent_epoch}"

    def interrupt_running(self) -> None:
        """Marks the trials that were running when the last run died."""
        for trial in self.trials:
            if trial.latest.status == "running":
                trial.latest.status = "interrupted"
            if trial.status == "running":
                trial.status = "interrupted"

    def apply(self, event: Event) -> None:
        """Changes the state by one event."""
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
            case "suggest":
                self._on_suggest(event)
            case "attribute":
                trial = self.trials[event["trial"]]
                trial.user_attrs = (trial.user_attrs or {}) | {event["name"]: event["value"]}
            case "rename":
                self.trials[event["trial"]].name = event["name"]
            case "import":
                self._on_import(event)
            case "reopen":
                self._on_reopen(event)
            case "stop":
                trial = self.trials[event["trial"]]
                trial.is_stopped, trial.finished_at = True, event["time"]
                trial.latest.status = "pruned"
                trial.settle(self.spec)
            case "confirm":
                chosen = event["leaders"], event["baseline"], event["seeds"]
                scores = list(map(self.score, self.trials))
                self.confirmations.asked.append(Confirmation(*chosen, self.run.terms, scores))
            case "drop":
                self._on_drop(event)
            case "excuse":
                self.trials[event["trial"]].seconds_excused += event["seconds"]
            case "synced":
                self.unsynced = {n: at for n, at in self.unsynced.items() if at > event["events"]}
            case "files":
                for name, seen in event["files"].items():
                    if seen:
                        self.files[name] = seen
                    else:
                        del self.files[name]
            case "result":
                self._on_result(event)
            case "run":
                self._on_run(event)
            case _:
                assert_never(event)

    def _on_run(self, event: RunEvent) -> None:
        spec = Spec.from_journal(event["spec"], is_format_1="owner" not in event)
        run = Run(spec, event["time"], event["base"], event["defaults"], event["sources"], 0)
        run.revision, run.secrets = event["revision"], event.get("secrets")
        run.is_format_1, run.ended_at = "owner" not in event, run.time
        run.engine = event.get("engine")
        self.interrupt_running()
        self.runs.append(run)
        self._widened = spec.with_suggested(self.suggested.outlines)
        if len(self.runs) > 1 and run.search != self.runs[-2].search:
            self._on_edit(self.runs[-2])

    def _on_edit(self, before: Run) -> None:
        spec, search = self.spec, self.run.search
        if self.is_finished:
            results = {trial.number: replace(trial.shown) for trial in self.trials if trial.current}
            self._past = [(key, each) for key, each in self._past if key != before.search]
            self._past.append((before.search, results))
        restored = next((results for key, results in self._past if key == search), None)
        self.is_finished = self.is_restored = restored is not None
        is_rescored = before.scoring != self.run.scoring
        is_moved = (before.spec.space, before.defaults) != (self.run.spec.space, self.run.defaults)
        self._returns_scores &= before.revision == self.run.revision
        for trial in self.trials:
            if trial.status == "complete":
                trial.protect_model()
            for training in (trial.latest, *trial.earlier) if is_rescored else ():
                training.score_again(spec)
                if training.unscored and training.scored is not None:
                    training.status, training.error, training.unscored = "complete", None, False
            trial.settle(spec)
            self._withhold_score(trial)
            if is_moved or not trial.current:
                trial.configuration = self._place(trial)
            if trial.seed not in spec.seeds or trial.parent_epoch >= budget_of(spec):
                trial.configuration = None
            if trial.folds != spec.folds:  # it trained and was scored on other examples
                trial.configuration = None
            if restored is not None and trial.number in restored:
                trial.show(restored[trial.number])
            elif restored is not None and not self._stays_added(trial):
                trial.configuration = None
        self._regroup()
        if restored is None:
            self._leave_out_unrequested()

    def _stays_added(self, trial: TrialState) -> bool:
        """Undoing an edit does not undo `sweep add`, if that trial compares with the rest."""
        is_behind = trial.is_short_of(self.spec) or trial.lacks_score
        return bool(trial.request) and trial.revision == self.run.revision and not is_behind

    def _withhold_score(self, trial: TrialState) -> None:
        """A report must not be ranked against what the function returns for other trials."""
        if self._returns_scores and trial.status == "complete" and trial.shown.may_lack_return:
            trial.show(replace(trial.shown, scored=None))

    def _leave_out_unrequested(self) -> None:
        """Beyond today's `trials` nothing trains, so only what is level with the rest counts."""
        spec = self.spec
        for repeats in self._beyond_budget():
            is_behind = any(
                t.status in UNFINISHED or t.is_short_of(spec) or t.lacks_score for t in repeats
            )
            if is_behind or len(repeats) < spec.trials_each:
                for trial in repeats:
                    trial.configuration = None
        self._regroup()

    def _on_result(self, event: ResultEvent) -> None:
        self.is_finished = event["finished"]
        self.run.ended_at = max(self.run.ended_at, event["time"])
        for trial in map(self.trials.__getitem__, event["winners"]):
            trial.has_won = True
            trial.protect_model()

    def _on_trial(self, event: TrialEvent) -> None:
        if event["trial"] != len(self.trials):
            raise ValueError(f"expected trial {len(self.trials)}")
        params, run = event["params"], self.run
        training = Training(budget_of(run.spec))
        training.history.mark_revision(0, run.revision)
        trial = TrialState(event["trial"], event["name"], params, event["seed"], training)
        trial.parent, trial.parent_epoch = event.get("parent"), event.get("parent_epoch", 0)
        trial.defaults, trial.configuration = run.defaults, params
        trial.fold, trial.folds = event.get("fold"), run.spec.folds
        trial.notes = event.get("notes", trial.notes)
        trial.draw, trial.places = event.get("draw"), event.get("places")
        trial.request, trial.asked = event.get("request"), event.get("asked")
        self.trials.append(trial)
        if trial.request:
            self.added.setdefault(trial.request, trial)
        if "confirms" in event:
            trial.confirms, trial.configuration = event["confirms"], None
            self.confirmations.note_rerun(trial, run.terms)
        else:
            self.is_finished = False

    def _on_suggest(self, event: SuggestEvent) -> None:
        trial, name, run = self.trials[event["trial"]], event["name"], self.run
        trial.params = trial.params | {name: event["value"]}
        if trial.configuration is not None:
            trial.configuration = trial.configuration | {name: event["value"]}
        if self.suggested.note(name, event["domain"], run.revision):
            self._widened = run.spec.with_suggested(self.suggested.outlines)
        trial.suggested = trial.suggested | {name: self.suggested.latest[name]}

    def _on_import(self, event: ImportEvent) -> None:
        training = Training(budget_of(self.spec), event["status"], spent=None)
        training.history.mark_revision(0, self.run.revision)
        if event["metrics"]:
            training.history.append(1, 0.0, event["metrics"])
            training.epoch, training.scored = 1, 0
        number = len(self.trials)
        trial = TrialState(
            number, f"imported_{number:08x}", event["params"], self.spec.seed, training
        )
        trial.status, trial.source, trial.places = event["status"], event["source"], event["places"]
        self.trials.append(trial)
        self.imported.append(trial)

    def _on_start(self, event: StartEvent) -> None:
        trial, run = self.trials[event["trial"]], self.run
        latest, epoch, trial.run = trial.latest, event["epoch"], len(self.runs) - 1
        latest.status = "pruned" if trial.is_stopped else "running"
        latest.attempt, latest.error = event["attempt"], None
        latest.budget, latest.saved = budget_of(run.spec), epoch
        if event.get("restart"):
            latest.void = latest.attempt - 1
        latest.discard_after(epoch, run.spec)
        latest.history.mark_revision(epoch, run.revision)
        trial.settle(run.spec)

    def _on_epoch(self, event: EpochEvent) -> None:
        # Nearly every event is one of these, so this avoids properties and needless calls.
        trial, spec = self.trials[event["trial"]], self.runs[-1].spec
        latest, epoch, seconds = trial.latest, event["epoch"], event["seconds"]
        if latest.epoch >= epoch:
            latest.discard_after(epoch - 1, spec)
        if latest.returned:
            latest.returned = None
            latest.score_again(spec)
        history, latest.epoch = latest.history, epoch
        history.append(epoch, seconds, event["metrics"])
        trial.seconds += seconds
        latest.consider(len(history.epochs) - 1, event["metrics"], spec)
        if event.get("saved"):
            latest.saved = epoch
            self.unsynced[trial.number] = self.events
        if trial.earlier:
            trial.settle(spec)

    def _on_amend(self, event: AmendEvent) -> None:
        trial, spec = self.trials[event["trial"]], self.spec
        latest = trial.latest
        if any(latest.history is e.history and latest.epoch == e.epoch for e in trial.earlier):
            latest.history = latest.history.until(latest.epoch)  # that row is a result's too
        metrics, row = event["metrics"], len(latest.history) - 1
        if event.get("returned"):
            latest.returned, is_first = metrics, not self._returns_scores
            self._returns_scores = True
            for other in self.trials if is_first else ():
                self._withhold_score(other)
            metrics = metrics | latest.history.row(row)  # what was reported stays in the history
        latest.history.amend(metrics)
        if latest.scored == row or latest.returned:
            latest.score_again(spec)
        else:
            latest.consider(row, latest.history.row(row), spec)

    def _on_end(self, event: EndEvent) -> None:
        trial, spec = self.trials[event["trial"]], self.spec
        latest, is_early = trial.latest, event.get("early")
        latest.status, latest.error = event["status"], event.get("error")
        latest.budget, latest.saved = budget_of(spec), event.get("saved", latest.saved)
        latest.may_lack_return = self.run.is_format_1  # which dropped returned scores
        latest.spent = None if is_early else max(spec.epochs or 0, latest.epoch)
        before = trial.earlier[-1] if trial.earlier and is_early else None
        if before and before.spent is not None and before.epoch == latest.epoch > 0:
            latest.stalled, latest.spent = True, latest.epoch
        trial.finished_at, trial.masked_log = event["time"], event.get("log")
        self.run.ended_at = max(self.run.ended_at, event["time"] or 0)
        trial.seconds += event.get("seconds", 0)
        trial.crashes += event.get("crashed", False)
        trial.needs_room |= event.get("out_of_memory", False)
        if latest.saved:
            self.unsynced[trial.number] = self.events
        if "read" in event:
            given = self.declared_of(trial) if latest.status == "complete" else ()
            self.suggested.note_reads(event["read"], given, self.run.revision)
        if latest.status == "complete":
            missing = [name for name in spec.objective_names if latest.value(name) is None]
            if missing:
                reported = ", ".join(latest.history.metrics) or "nothing"
                latest.status, latest.unscored = "failed", True
                latest.error = f"the trainer never reported {missing[0]}. It reported {reported}."
                if spec.function and not latest.history.metrics:
                    latest.error += " A function must call trial.report, or return its score."
        trial.settle(spec)

    def _on_drop(self, event: DropEvent) -> None:
        trial = self.trials[event["trial"]]
        trial.dropped_attempt, trial.latest.saved = trial.attempt, 0
        trial.is_deleted, trial.protected = event.get("deleted", False), frozenset()
        self.unsynced[trial.number] = self.events

    def _on_reopen(self, event: ReopenEvent) -> None:
        trial, spec = self.trials[event["trial"]], self.spec
        latest, is_restart = trial.latest, event.get("restart")
        if latest.status == "failed":
            trial.crashes, trial.seconds_excused = 0, trial.seconds
            self.confirmations.retried.add(trial.number)
        elif latest.status in ("complete", "paused") and not latest.stalled:
            finished = (training for training in trial.earlier if training.status == "complete")
            trial.earlier = (*finished, replace(latest))
        if is_restart or 0 < latest.attempt == trial.dropped_attempt:
            latest.void, latest.saved = latest.attempt, 0
        if is_restart:
            latest.discard_after(0, spec)
        latest.status, latest.error, latest.budget = "pending", None, budget_of(spec)
        latest.unscored = latest.stalled = trial.is_deleted = trial.is_stopped = False
        self.is_finished &= trial.confirms is not None
        trial.settle(spec)

    def _regroup(self) -> None:
        self._configurations, self._repeats_of, self._grouped = {}, {}, 0

    def _group(self) -> None:
        """Groups new trials by configuration. Only on demand, since most readers have no need."""
        for trial in self.trials[self._grouped :]:
            if trial.current:
                repeats = self._configurations.setdefault(self.key_of(trial), [])
                repeats.append(trial)
                self._repeats_of[trial.number] = repeats
        self._grouped = len(self.trials)

    def _place(self, trial: TrialState) -> Params | None:
        """The configuration of today's space that trains the same as the trial, if there is one."""
        if trial.source or trial.confirms is not None:
            return None
        today = self.run.defaults
        former = {k: v for k, v in trial.defaults.items() if k in today and not same(v, today[k])}
        spec = self.run.spec
        own = {name: trial.params[name] for name in trial.suggested if name not in spec.params}
        declared = {name: value for name, value in trial.params.items() if name not in own}
        found = spec.space.project(former | declared, today)
        return None if found is None else found | own

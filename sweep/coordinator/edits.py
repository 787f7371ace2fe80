"""What it means to run a sweep file on a study that an earlier version of the file made."""

import itertools
import os
import time
from pathlib import Path
from typing import Any

from sweep.errors import InputError
from sweep.search.ranking import is_target_met
from sweep.spec.domains import canonical
from sweep.spec.file import SweepFile
from sweep.spec.schema import Spec
from sweep.store.journal import Journal
from sweep.store.provenance import redact
from sweep.store.state import State, TrialState
from sweep.usercode.description import Description
from sweep.wording import counted

_IDENTITY_KEYS = ("model", "function", "command", "data", "init_from", "seed")
_FRESH = "--fresh moves the old study aside and starts a new one."


def has_results(state: State, spec: Spec) -> bool:
    """Reports do not count once it is clear that the trainer never gives the objective."""
    if any(trial.unscored for trial in state.trials):
        return not {state.spec.objective.metric, spec.objective.metric}.isdisjoint(
            state.metric_names()
        )
    return any(trial.history or trial.saved for trial in state.trials)


def identity_change(state: State, spec: Spec) -> InputError | None:
    """The edit, if any, that makes this a different study."""
    for key in _IDENTITY_KEYS if state.trials else ():
        old, new = getattr(state.spec, key), _stored(spec)[key]
        if canonical(old) != canonical(new):
            return InputError(
                f"this study was made with {key} {old}, not {new}, so its results would not "
                f"compare. Put that back, or choose another --dir. {_FRESH}",
                (key,),
            )
    return None


def move_aside(file: SweepFile) -> Path:
    study = file.study.resolve()
    if file.base.resolve().is_relative_to(study) or Path.cwd().is_relative_to(study):
        raise InputError(f"cannot move {study} aside, since you work in it. Choose another --dir.")
    names = (study.with_name(f"{study.name}.old-{n}") for n in itertools.count(1))
    aside = study.rename(next(name for name in names if not name.exists()))
    study.mkdir()
    return aside


def begin_run(
    journal: Journal,
    file: SweepFile,
    description: Description,
    accept_changes: bool = False,
    retry_failed: bool = False,
) -> list[str]:
    """Records the run and reopens what its edits call for. Returns what to tell the user."""
    state, spec = journal.state, file.spec
    before = state.run if state.runs else None
    changed = description.changed_since(before.sources) if before else []
    is_blank = not has_results(state, spec)
    mixes = bool(changed) and not is_blank
    if mixes and not accept_changes:
        raise InputError(
            f"{', '.join(changed)} changed since this study last ran, so old and new results may "
            f"not compare. --accept-changes carries on, with a revision column. {_FRESH}"
        )
    if before and before.spec.objectives != spec.objectives and not changed:
        _check_recorded(state, spec)
    journal.record(
        {
            "event": "run",
            "time": round(time.time(), 3),
            "spec": _stored(spec),
            "base": os.path.relpath(file.base.resolve(), file.study.resolve()),
            "defaults": description.defaults,
            "sources": description.fingerprints,
            "revision": (before.revision if before else 0) + mixes,
        }
    )
    if before is None or not state.trials:
        return []
    notes = list(_describe_edits(state, before.spec, spec))
    if mixes:
        notes.append(f"{', '.join(changed)} changed: new work is revision {state.run.revision}.")
    if is_target_met(state):
        return notes
    requested = [trial for repeats in state.requested() for trial in repeats]
    is_edited = bool(changed) or before.spec.model_dump() != state.spec.model_dump()
    failed = [trial for trial in requested if trial.status == "failed"]
    if failed and (retry_failed or (is_edited and is_blank)):
        notes.append(f"Trying {counted(len(failed), 'failed trial')} again.")
        for trial in failed:
            # From its last checkpoint, one that gave no score would have nothing left to report.
            journal.record({"event": "reopen", "trial": trial.number, "restart": trial.unscored})
    if changed and is_blank:
        for trial in (trial for trial in state.trials if trial.history and trial.current):
            journal.record({"event": "reopen", "trial": trial.number, "restart": True})
    return notes + _extend(journal, requested)


def _stored(spec: Spec) -> dict[str, Any]:
    """The spec for the journal: without where it runs, and without credentials in its command."""
    stored = spec.model_dump(exclude={"dir", "cluster"})
    for key in ("command", "resume_args"):
        if words := stored[key]:
            stored[key] = redact(words) if isinstance(words, str) else list(map(redact, words))
    return stored


def _check_recorded(state: State, spec: Spec) -> None:
    recorded = state.metric_names()
    has_ended = any(trial.status == "complete" or trial.unscored for trial in state.trials)
    if has_ended and recorded and (error := spec.unreported_objective(recorded)):
        raise error


def _extend(journal: Journal, requested: list[TrialState]) -> list[str]:
    budget = journal.state.spec.epochs or 0
    short = [t for t in requested if t.status == "complete" and (t.spent or budget) < budget]
    # A dropped child has nothing to start again from, so pbt gives its place to a new one.
    short = [trial for trial in short if not (trial.dropped and trial.parent is not None)]
    dropped = [trial for trial in short if trial.dropped]
    unsaved = [trial for trial in short if not (trial.saved or trial.dropped)]
    saved = [trial for trial in short if trial.saved]
    for trial in short:
        journal.record({"event": "reopen", "trial": trial.number})
    goes_on = "may go on" if journal.state.spec.scheduler else f"will go on to epoch {budget}"
    groups = (
        (saved, f"{goes_on} from the latest checkpoint"),
        (dropped, "will start again, since checkpoints.top removed the checkpoints"),
        (unsaved, "will start again, since the trainer saved no checkpoint"),
    )
    return [f"{counted(len(trials), 'trial')} {fate}." for trials, fate in groups if trials]


def _describe_edits(state: State, old: Spec, new: Spec) -> list[str]:
    notes = []
    if edited := [n for n in {**old.params, **new.params} if _differs(old, new, n)]:
        outside = [trial for trial in state.trials if not trial.current]
        meaning = "Every earlier trial still counts."
        if outside:
            meaning = (
                f"Outside the space, kept but no longer counted: {counted(len(outside), 'trial')}."
            )
        notes.append(f"Changed params: {', '.join(edited)}. {meaning}")
    for key in ("trials", "repeats", "epochs"):
        was, now = getattr(old, key), getattr(new, key)
        if was != now:
            fewer = was and now and now < was
            meaning = "nothing is deleted" if fewer else "only what is new will train"
            notes.append(f"Changed {key} from {was or 'unset'} to {now or 'unset'}: {meaning}.")
    for key in ("sampler", "scheduler"):
        if getattr(old, key) != getattr(new, key):
            notes.append(f"Changed the {key}: it affects later decisions only.")
    if (old.objectives, old.score) != (new.objectives, new.score):
        goal = ", ".join(map(str, new.objectives))
        notes.append(f"Changed the objective to {goal} ({new.score} epoch): scored again.")
    return notes


def _differs(old: Spec, new: Spec, name: str) -> bool:
    return old.space.parameters.get(name) != new.space.parameters.get(name)

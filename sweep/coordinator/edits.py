"""What it means to run a sweep file on a study that an earlier version of the file made."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from sweep.coordinator.changes import Changes
from sweep.coordinator.outcome import record_result
from sweep.coordinator.reopening import reopen_for_edits
from sweep.coordinator.rescoring import engine_changes
from sweep.errors import InputError
from sweep.protocol import RunEvent
from sweep.spec.credentials import (
    ENV_PLACEHOLDER,
    MASK,
    holds_credential,
    redact_words,
    split_command,
)
from sweep.spec.direction import check_directions
from sweep.spec.domains import Choice, canonical
from sweep.spec.file import SweepFile
from sweep.spec.mistakes import check_for_mistakes
from sweep.spec.schema import Spec
from sweep.store.journal import Journal
from sweep.store.owner import is_placed, owner_name
from sweep.store.state import Run, State
from sweep.usercode.description import Description
from sweep.wording import counted, listed

_IDENTITY_KEYS = (
    "model",
    "function",
    "command",
    "data",
    "init_from",
    "seed",
    "nodes",
    "parameter_servers",
)
_FRESH = "--fresh (fresh=True) moves the old study aside and starts a new one."


class EditError(InputError):
    """An edit after which old and new results may not compare. Only `sweep run` can accept it."""


def has_results(state: State, spec: Spec) -> bool:
    """Whether any trial has reported. That does not count if it never gives either objective.

    Nor if it never gives a metric that the study has always required.
    Nor do unfinished trials once `metrics` is edited, since that is the cure for misread output.
    """
    if state.trials and state.spec.metrics != spec.metrics:
        return any(t.earlier or t.status in ("complete", "pruned", "paused") for t in state.trials)
    if any(trial.latest.unscored for trial in state.trials):
        return not {state.spec.objective.metric, spec.objective.metric}.isdisjoint(
            state.metric_names()
        )
    always_required = set(spec.required_names).intersection(
        *(run.spec.required_names for run in state.runs)
    )
    is_lacking = always_required and always_required - set(state.metric_names())
    if is_lacking and any(trial.status == "complete" for trial in state.trials):
        return False
    return any(trial.history or trial.saved or trial.earlier for trial in state.trials)


def identity_change(state: State, spec: Spec) -> EditError | None:
    """The edit, if any, that makes this a different study."""
    if not state.trials:
        return None
    before, after = state.spec.for_journal(), spec.for_journal()
    for key in _IDENTITY_KEYS:
        is_same = canonical(before[key]) == canonical(after[key])
        if not (is_same or (key == "command" and _is_same_command(state.spec, spec))):
            return EditError(
                f"this study was made with {key} {before[key]}, not {after[key]}, so its results "
                f"would not compare. Put that back, or choose another --dir. {_FRESH}",
                (key,),
            )
    if before["metrics"] != after["metrics"] and not has_results(state, spec):
        return EditError("this study's trials were read in another way.", ("metrics",))
    return None


def as_continued(state: State, spec: Spec) -> Spec:
    """`spec` as it applies to the study in `state`, whose default sampler may be `tpe`."""
    if spec.names_sampler or not state.trials or state.runs[0].spec.sampler_name != "tpe":
        return spec
    return Spec.model_validate(spec.model_dump() | {"sampler": "tpe"})


def begin_run(
    journal: Journal,
    file: SweepFile,
    description: Description,
    accept_changes: bool = False,
    retry_failed: bool = False,
) -> list[str]:
    """Records the run and reopens what its edits call for. Returns what to tell the user."""
    state, changes = journal.state, Changes(journal, file, description)
    spec = as_continued(state, file.spec)
    before = state.run if state.runs else None
    _check_credentials(spec, state)
    check_for_mistakes(file)
    if not (before and state.trials) or before.spec.objectives != spec.objectives:
        check_directions(spec)
    began = round(time.time(), 3)
    salt = state.runs[0].time if before else began
    secrets = _secrets_digest(_arguments(spec), salt)
    changed = changes.since_last_run()
    if before and before.spec.metrics != spec.metrics:
        changed.append("the `metrics` key")
    if before and before.spec.config != spec.config:
        changed.append("the `config` key")
    if before and _has_masked_edit(before, spec, secrets, salt):
        changed.append("a masked value in the command (one passed as {env.NAME} may change freely)")
    is_blank = not has_results(state, spec)
    if before and before.engine != description.engine and not (changed or is_blank):
        changed += engine_changes(file.study)
    mixes = bool(changed) and not is_blank
    if mixes and not accept_changes:
        diff = "".join(f"\n  {line}" for line in changes.diff(changed))
        raise EditError(
            f"{listed(changed)} changed since this study last ran, so old and new results may not "
            f"compare.{diff}\n--accept-changes (accept_changes=True in Python) carries on, and "
            f"marks each epoch with its revision. {_FRESH} `ignore_changes` lists files that have "
            "no effect on results."
        )
    is_renamed = before and before.spec.ranked_names != spec.ranked_names
    if (is_renamed or (is_blank and spec.require)) and not changed:
        _check_recorded(state, spec)
    if before:
        record_result(journal)  # which a run that was killed as it finished has not done
    event = RunEvent(
        event="run",
        time=began,
        spec=spec.for_journal(),
        base=os.path.relpath(file.base.resolve(), file.study.resolve()),
        defaults=description.defaults,
        sources=description.fingerprints,
        revision=(before.revision if before else 0) + mixes,
        owner=owner_name(file),
    )
    if secrets:
        event["secrets"] = secrets
    if description.engine:
        event["engine"] = description.engine
    if is_placed(file):
        event["placed"] = file.study.name
    journal.record(event)
    changes.accept()
    if before is None or not state.trials:
        return []
    is_edited = bool(changed) or before.spec.model_dump() != state.spec.model_dump()
    notes = list(_describe_edits(state, before.spec, spec))
    if mixes:
        notes.append(f"{listed(changed)} changed: new work is revision {state.run.revision}.")
    if changed and is_blank:
        for trial in (trial for trial in state.trials if trial.history and trial.current):
            journal.record({"event": "reopen", "trial": trial.number, "restart": True})
    return notes + reopen_for_edits(
        journal, retry_failed or (is_edited and is_blank), bool(changed)
    )


def _arguments(spec: Spec) -> list[str]:
    return split_command(spec.command) + split_command(spec.resume_args)


def _with_new_variables(words: list[str], before: Spec) -> list[str]:
    """`words` with a value for each {env.NAME} that is new, so that it compares with a literal."""
    known = ENV_PLACEHOLDER.findall(" ".join(_arguments(before)))
    values = {name: value for name, value in os.environ.items() if name not in known}
    return [ENV_PLACEHOLDER.sub(lambda m: values.get(m[1], m[0]), word) for word in words]


def _is_same_command(before: Spec, spec: Spec) -> bool:
    """Whether two commands agree outside their masks. What those hide is compared by its digest."""
    old, new = redact_words(split_command(before.command)), split_command(spec.command)
    patterns = [".*".join(map(re.escape, word.split(MASK))) for word in old]
    return len(old) == len(new) and all(
        any(re.fullmatch(pattern, word, re.DOTALL) for word in words)
        for pattern, *words in zip(patterns, new, _with_new_variables(new, before), strict=True)
    )


def _has_masked_edit(before: Run, spec: Spec, digest: str | None, salt: float) -> bool:
    """Whether what masks hide has changed, other than by moving into the environment."""
    earlier = before.secrets
    if before.is_format_1:  # which has no digest, and masked only parts of URLs
        if any(MASK in word for word in _arguments(before.spec)):
            return False
        earlier = _secrets_digest(_arguments(before.spec), salt)
    if earlier == digest:
        return False
    return earlier != _secrets_digest(_with_new_variables(_arguments(spec), before.spec), salt)


def _secrets_digest(words: list[str], salt: float) -> str | None:
    """Shows an edit that masking would hide. It is slow to compute, and so to guess from."""
    pairs = zip(words, redact_words(words), strict=True)
    if not (hidden := [word for word, shown in pairs if word != shown]):
        return None
    text = canonical(hidden).encode(errors="surrogatepass")
    return hashlib.scrypt(text, salt=str(salt).encode(), n=2**13, r=8, p=1, dklen=8).hex()


def _check_credentials(spec: Spec, state: State) -> None:
    """Refuses a credential in what must be stored as it is, unless the study has it already."""
    known = {(key, canonical(v)) for run in state.runs for key, v in _stored_values(run.spec)}
    for key, value in _stored_values(spec):
        if (key, canonical(value)) not in known and holds_credential(key[-1], value):
            cure = "Pass {env.NAME} in the command" if spec.command else "Read os.environ[NAME]"
            raise InputError(
                "this holds a credential, and would be written into the results, which cannot hide "
                f"it. {cure} instead, and set that variable. If it is no secret, rename it.",
                key,
            )


def _stored_values(spec: Spec) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The values that could hold text, each with its key."""
    for name, parameter in spec.space.parameters.items():
        if isinstance(parameter.domain, Choice):
            yield from ((("params", name), value) for value in parameter.domain.values())
    yield ("data",), spec.data


def _check_recorded(state: State, spec: Spec) -> None:
    recorded = state.metric_names()
    has_ended = any(t.status == "complete" or t.latest.unscored for t in state.trials)
    if has_ended and recorded and (error := spec.unreported_objective(recorded)):
        raise error


def _describe_edits(state: State, old: Spec, new: Spec) -> Iterator[str]:
    if state.is_restored and state.run.search != state.runs[-2].search:
        yield "The file is as it was in an earlier run, so the results are that run's again."
    spaces = [{**each.space.parameters, **each.space.derived} for each in (old, new)]
    if edited := [n for n in {**old.params, **new.params} if spaces[0].get(n) != spaces[1].get(n)]:
        yield f"Changed params: {', '.join(edited)}."
    if old.space.constraints != new.space.constraints:
        edited.append("constraints")
        yield "Changed the constraints."
    for key in ("trials", "repeats", "epochs"):
        was, now = getattr(old, key), getattr(new, key)
        if was != now:
            fewer = was and now and now < was
            meaning = "nothing is deleted" if fewer else "only what is new will train"
            yield f"Changed {key} from {was or 'unset'} to {now or 'unset'}: {meaning}."
    if old.folds != new.folds:
        yield (
            f"Changed folds from {old.folds or 'unset'} to {new.folds or 'unset'}: only trials "
            "with today's folds count, and nothing is deleted."
        )
    for key in ("sampler", "scheduler"):
        if getattr(old, key) != getattr(new, key):
            yield f"Changed the {key}: it affects later decisions only."
    if (old.objectives, old.score) != (new.objectives, new.score):
        goal = ", ".join(map(str, new.objectives))
        yield f"Changed the objective to {goal} ({new.score} epoch): scored again."
    if set(old.requirements) != set(new.requirements):
        yield "Changed `require`: scored again."
    if state.run.search != state.runs[-2].search:
        if outside := sum(trial.is_left_out for trial in state.trials):
            yield f"Kept, but no longer counted: {counted(outside, 'trial')}."
        elif edited:
            yield "Every earlier trial still counts."

"""How `sweep confirm` begins: which configurations it trains again, and with which seeds."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sweep.errors import InputError, SweepError
from sweep.results.leaders import why_no_leader
from sweep.results.study import load
from sweep.search.contenders import confirmed
from sweep.search.ranking import candidates
from sweep.search.samplers.proposer import has_values
from sweep.search.target import new_hits
from sweep.spec.file import SweepFile, read_sweep_file
from sweep.store.journal import Journal
from sweep.store.owner import sweep_file_of
from sweep.store.paths import display_path
from sweep.store.state import State
from sweep.wording import counted

_FIRST_NEW_SEED = 100_000  # after the study's own, and out of the reach of `repeats`


class Confirming(NamedTuple):
    """How many of the best configurations to train again, and with how many new seeds."""

    top: int
    seeds: int


def file_to_confirm(
    source: str | os.PathLike[str] | Mapping[str, Any], confirming: Confirming, workers: int | None
) -> SweepFile:
    """The sweep file of the study `source`, with the budget that its last run had."""
    if confirming.top < 1 or confirming.seeds < 2:
        raise InputError("A confirmation needs a `top` of 1 or more, and 2 or more `seeds`.")
    study = load(read_sweep_file(source).study if isinstance(source, Mapping) else source)
    last = study.state.run
    if isinstance(source, Mapping) or Path(source).is_file():
        return read_sweep_file(source, dir=study.dir, workers=workers, **last.flags)
    if file := sweep_file_of(study.paths, workers=workers, **last.flags):
        return file
    # The journal holds neither a function itself, nor the order of its objectives.
    if ":" not in (last.spec.function or ":") or (last.spec.maximize and last.spec.minimize):
        raise InputError(
            f"{display_path(study.dir)} has no sweep file. Give sweep.confirm the dict that it "
            "was run with, or give the file if it has moved."
        )
    base, shown = (study.dir.resolve() / last.base).resolve(), display_path(study.dir)
    trainer = str([last.spec.function, last.spec.model, last.spec.command])
    if lost := next((s for s in last.sources if s in trainer and not (base / s).exists()), None):
        raise InputError(
            f"{base / lost}, which trained {shown}, is not there. If either has moved, "
            f"`sweep run FILE --dir {shown}` joins them again."
        )
    file = read_sweep_file(last.spec.model_dump(), dir=study.dir, workers=workers)
    return replace(file, base=base)


def begin_confirmation(journal: Journal, top: int, seeds: int) -> str:
    """Records that the best `top` are to train with so many new `seeds`, and says so."""
    state = journal.state
    if len(state.runs) > 1 and state.run.search != state.runs[-2].search:
        raise InputError(
            "The sweep file has been edited since the study last ran. `sweep run` it first, or "
            "undo the edit."
        )
    if not (best := candidates(state, top)):
        raise SweepError(why_no_leader(state) or "No trial trained here has a score to confirm.")
    # What has stopped the search gets its turn, though luckier scores from before are ahead of it.
    best += [hit for hit in candidates(state, 1, new_hits(state)) if hit not in best]
    baseline, leaders = _baseline(state), [repeats[0].number for repeats in best]
    # The winner so far keeps its place until it is beaten on the same seeds.
    for winner in confirmed(state)[:1]:
        leaders += [winner.number] * (winner.number not in (*leaders, baseline))
        seeds = max(seeds, len(winner.confirmation.seeds))  # less evidence must not overrule more
    first = state.spec.seed + _FIRST_NEW_SEED
    new_seeds = [(first + index) % 2**31 for index in range(seeds)]
    journal.record(
        {"event": "confirm", "leaders": leaders, "baseline": baseline, "seeds": new_seeds}
    )
    for trial in state.reruns:
        if trial.status == "failed":
            journal.record(
                {"event": "reopen", "trial": trial.number, "restart": trial.latest.unscored}
            )
    whom = counted(len(leaders), "leader")
    whom += "" if baseline in (None, *leaders) else " and the baseline"
    caveat = " The search has not finished, so it may yet find others." * (not state.is_finished)
    return f"Confirming {whom}, each with {seeds} new seeds.{caveat}"


def _baseline(state: State) -> int | None:
    """The first trial of the first configuration in `start_with`, if that has a score."""
    for start in state.spec.starts[:1]:
        for first, *_ in state.configurations.values():
            if has_values(first.configuration or {}, start):
                return None if state.score(first) is None else first.number
    return None

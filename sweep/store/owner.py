"""Which sweep file a study belongs to, so that two never share one by accident.

The journal names its sweep file relative to the study, which stays true when both move together.
A study whose file is gone is an orphan. It goes only to a file that describes the same search.
"""

import itertools
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweep.errors import InputError
from sweep.protocol import RunEvent
from sweep.spec.credentials import redact, redact_command
from sweep.spec.domains import canonical
from sweep.spec.file import SweepFile, read_sweep_file
from sweep.store.journal import last_run
from sweep.store.paths import StudyPaths, display_path

_TRAINER_KEYS = ("model", "function", "command")
# Budgets and resources are left out, since people edit those as they go.
_SEARCH_KEYS = (
    *_TRAINER_KEYS,
    *("data", "init_from", "seed", "params", "minimize", "maximize", "sampler", "scheduler"),
)
_SWEEP_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class _Claim:
    """A study, its latest run, and that run's sweep file (or its folder, if no more is known)."""

    study: Path
    run: RunEvent
    owner: Path

    @property
    def is_placed(self) -> bool:
        """Whether it has the name that sweep gave it, as a backup and NAME.old-1 do not."""
        return self.study.name == self.run.get("placed", self.owner.stem)

    def is_of(self, file: Path) -> bool:
        owner = self.owner
        return owner.exists() and (owner.samefile(file) or owner.samefile(file.absolute().parent))

    def agrees_with(self, file: SweepFile, keys: tuple[str, ...] = _SEARCH_KEYS) -> bool:
        before, now = dict(self.run["spec"]), file.spec.for_journal()
        before["command"] = before["command"] and redact_command(before["command"])
        if not file.spec.names_sampler and before["sampler"] == {"tpe": {}}:
            now["sampler"] = before["sampler"]
        return all(canonical(before[key]) == canonical(now[key]) for key in keys)


def open_sweep_file(source: str | os.PathLike[str] | Mapping[str, Any], **flags: Any) -> SweepFile:
    """As `read_sweep_file`, but a file that names no folder gets its own study, or a free one."""
    file = read_sweep_file(source, **flags)
    if file.document is None or _names_folder(file):
        return file
    path, free = file.document.path, None
    for folder in _candidates(file.study, path):
        claim = _claim_on(folder)
        if claim and claim.is_of(path):
            return replace(file, study=folder)
        if free is None and claim is None:
            free = folder
        if not folder.exists() and folder != file.study:
            break
    claims = list(_placed_studies(file.study.parent))
    found = [claim for claim in claims if claim.owner.is_file() and claim.is_of(path)] or [
        claim for claim in claims if not claim.owner.exists() and claim.agrees_with(file)
    ]
    if len(found) > 1:
        studies = " or ".join(display_path(claim.study) for claim in found)
        raise InputError(
            f"{path} may have moved, and its study may be {studies}. Give it a `dir`: one of "
            "those to carry on, or another to start anew."
        )
    return replace(file, study=found[0].study if found else free or folder)


def sweep_file_of(paths: StudyPaths, **flags: Any) -> SweepFile | None:
    """The study's sweep file, if it has one. `flags` override its keys."""
    claim = _claim_on(paths.root)
    if claim is None or not claim.owner.is_file():
        return None
    return read_sweep_file(claim.owner, dir=paths.root, **flags)


def is_placed(file: SweepFile) -> bool:
    """Whether sweep chose the study's folder, now or earlier. Only such a study is searched for."""
    claim = _claim_on(file.study)
    return not _names_folder(file) or (claim is not None and claim.is_placed)


def check_owner(file: SweepFile, is_reading: bool = False) -> None:
    """Raises InputError if the study in `file.study` is that of another sweep file."""
    claim = _claim_on(file.study)
    if claim is None or file.document is None or claim.is_of(file.document.path):
        return
    owner, is_orphan = claim.owner, not claim.owner.exists()
    if is_orphan and claim.agrees_with(file):
        return
    # Whoever types --dir for an orphan or beside the owner means it, as when trying a variant.
    if file.is_dir_given and (is_orphan or owner.parent.resolve() == file.base.resolve()):
        return
    cure = (
        f"To read it all the same, name the folder: {display_path(file.study)}"
        if is_reading
        else "Give this file a `dir` of its own. --accept-changes hands the study over to it."
    )
    whose = display_path(owner) + (" (which is gone, and differed)" if is_orphan else "")
    raise InputError(
        f"{display_path(file.study)} is the study of {whose}, not of this file. {cure}"
    )


def orphan_notes(file: SweepFile) -> list[str]:
    """What to tell of the orphan that this file takes over, or of those that may have been its."""
    if file.document is None:
        return []
    if claim := _claim_on(file.study):
        whose = display_path(claim.owner)
        return [] if claim.owner.exists() else [f"It was the study of {whose}, which is gone."]
    return [
        f"{display_path(claim.study)} is the study of {display_path(claim.owner)}, which is gone. "
        f"If this file is that one, add `dir: {os.path.relpath(claim.study, file.base)}` and run "
        "with --accept-changes."
        for claim in (() if _names_folder(file) else _placed_studies(file.study.parent))
        if not claim.owner.exists()
        and (claim.owner.name == file.document.path.name or claim.agrees_with(file, _TRAINER_KEYS))
    ]


def owner_name(file: SweepFile) -> str | None:
    """The name of the study's sweep file, to record. A guest with --dir is not its owner."""
    owner = claim.owner if (claim := _claim_on(file.study)) else None
    is_guest = file.document is None or file.is_dir_given
    if is_guest and owner and owner.is_file() and owner.parent.resolve() == file.base.resolve():
        return owner.name
    return file.document.path.name if file.document else None


def _names_folder(file: SweepFile) -> bool:
    return file.spec.dir is not None or file.is_dir_given


def _candidates(usual: Path, file: Path) -> Iterator[Path]:
    """runs/NAME, then runs/FOLDER-NAME, then that with a number."""
    yield usual
    name = f"{file.resolve().parent.name}-{usual.name}"
    yield usual.with_name(name)
    for number in itertools.count(2):
        yield usual.with_name(f"{name}-{number}")


def _placed_studies(runs: Path) -> Iterator[_Claim]:
    claims = map(_claim_on, sorted(runs.glob("*/")))
    return (claim for claim in claims if claim and claim.is_placed)


def _claim_on(study: Path) -> _Claim | None:
    run: RunEvent | None = last_run(StudyPaths(study).journal)
    if run is None or run.get("owner", "") is None:
        return None
    base = Path(os.path.normpath(study.resolve() / run["base"]))
    return _Claim(study, run, base / (run.get("owner") or _format_1_owner(StudyPaths(study), base)))


def _format_1_owner(paths: StudyPaths, base: Path) -> str:
    """The sweep file's name by the last run's command line or its copy, or else an empty string."""
    last = sum(1 for _ in paths.provenances.glob("run-*"))
    with suppress(OSError, ValueError, KeyError):
        words = json.loads(paths.run_facts(last).read_bytes())["command"]
        named = [Path(word).name for word in words[2:] if word.endswith(_SWEEP_SUFFIXES)]
        if words[1:2] == ["run"] and len(named) == 1:
            return named[0]
        copy = paths.sweep_file_copy(last)
        files = (p for p in base.iterdir() if p.suffix in _SWEEP_SUFFIXES and p.is_file())
        # Masks change a copy's size a little. Data in JSON is far larger, and slow to read.
        near = (path for path in files if path.stat().st_size < 2 * copy.stat().st_size + 4096)
        if len(same := [path for path in near if _masked(path) == _masked(copy)]) == 1:
            return same[0].name
    return ""


def _masked(path: Path) -> str:
    return redact(path.read_text("latin-1"), has_commands=True)

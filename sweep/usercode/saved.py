"""Running the sweep file and source that a study saved, in provenance/run-N/.

They are unpacked into a project of their own, laid out as the original was, and that is run. So the
study that holds them may be read-only, and is never changed.
"""

import json
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweep.errors import InputError
from sweep.spec.credentials import MASK
from sweep.spec.file import SweepFile
from sweep.store.files import explaining_write
from sweep.store.journal import JournalReader
from sweep.store.owner import open_sweep_file
from sweep.store.paths import StudyPaths, display_path
from sweep.store.state import State
from sweep.usercode.copies import saved_sources
from sweep.usercode.description import SUPPLIED
from sweep.usercode.fingerprints import matches
from sweep.usercode.surroundings import UNLISTED, Surroundings, copy_surroundings
from sweep.wording import listed


def open_to_run(
    source: str | os.PathLike[str] | Mapping[str, Any], accept_changes: bool = False, **flags: Any
) -> SweepFile:
    """As `open_sweep_file`, but a saved sweep file gets its source and a new study.

    With `accept_changes`, that may lack files which the trainer is not known to read.
    """
    if isinstance(source, Mapping) or not (saved := _as_saved(Path(source).resolve())):
        return open_sweep_file(source, **flags)
    paths, run = saved
    state = JournalReader(paths.journal).catch_up()
    name = f"{paths.root.name}-run-{run}"
    project = Path("runs", f"{name}-project")
    with explaining_write(project):
        unpacked, doubtful = _unpack(paths, run, state, project.absolute())
    was = {"dir": Path("runs", name), **state.runs[run - 1].flags}
    file = open_sweep_file(unpacked, **was | {k: v for k, v in flags.items() if v is not None})
    if MASK in json.dumps([file.spec.command, file.spec.resume_args, file.spec.cluster]):
        raise InputError(
            f"A credential was saved as {MASK}. Put yours in {display_path(unpacked)}."
        )
    if doubtful and not (accept_changes or StudyPaths(file.study).journal.exists()):
        raise InputError(
            "sweep cannot see which files a shell script or compiled program reads, and these are "
            f"missing, have changed or are too large to copy: {listed(doubtful)}. Put those that "
            f"it reads in {display_path(unpacked.parent)}. If it needs none of the rest, `sweep "
            "run --accept-changes` (accept_changes=True in Python) goes on without them."
        )
    return file


def _as_saved(path: Path) -> tuple[StudyPaths, int] | None:
    """The study and the number of the run, if `path` is that run's copy of its sweep file."""
    number, paths = path.parent.name.removeprefix("run-"), StudyPaths(path.parent.parent.parent)
    if not (number.isdecimal() and path == paths.sweep_file_copy(int(number))):
        return None
    return (paths, int(number)) if path.is_file() and paths.journal.is_file() else None


def _unpack(paths: StudyPaths, run: int, state: State, project: Path) -> tuple[Path, list[str]]:
    """Fills in what `project` lacks. Gives its sweep file, and the surroundings that it lacks."""
    facts, sources = state.runs[run - 1], saved_sources(paths, run)
    # Someone who runs it from within the saved source has their `runs` there too.
    if project.is_relative_to(paths.source_copy(run)):
        sources = {k: v for k, v in sources.items() if not v.is_relative_to(project.parent)}
    original = Path(os.path.normpath(paths.root / facts.base))
    surroundings: Surroundings = (
        {UNLISTED: None} if facts.is_format_1 and facts.spec.command else {}
    )
    if paths.surroundings(run).exists():
        surroundings = json.loads(paths.surroundings(run).read_bytes())
    labels = (*sources, *facts.sources, *surroundings)
    depth = max((Path(label).parts.count("..") for label in labels), default=0)
    names = ("project",) * depth + original.parts[1:]
    (base := project.joinpath(*names[len(names) - depth :])).mkdir(parents=True, exist_ok=True)
    for label, copy in {**sources, "sweep.yaml": paths.sweep_file_copy(run)}.items():
        if not (base / label).exists():
            (base / label).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(copy, base / label)
            if label in sources:  # which one script may start by its name
                (base / label).chmod((base / label).stat().st_mode | stat.S_IXUSR)
    # Data and settings are not saved, so they come from the original project if it still has them.
    read = {label: seen["fingerprint"] for label, seen in state.files.items() if "at" not in seen}
    lacking = []
    for label, fingerprint in (read | facts.sources).items():
        is_elsewhere = label.startswith(SUPPLIED) or (label not in facts.sources and ".." in label)
        if is_elsewhere or (link := base / label).exists():
            continue
        if matches(original / label, fingerprint):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((original / label).resolve())
        elif label in facts.sources or "unread" not in state.files[label]:
            lacking.append(label)
    if lacking:
        raise InputError(
            "A study saves its source, but no data or settings, and these are missing or have "
            f"changed: {listed(lacking)}. Put them in {display_path(base)} and run this again."
        )
    return base / "sweep.yaml", copy_surroundings(surroundings, original, base)

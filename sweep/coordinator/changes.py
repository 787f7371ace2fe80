"""Whether the user's code or data has changed: since the last run, and during this one.

Two kinds of file count. Some are known beforehand, from the sweep file and from import statements,
and each `run` event has their fingerprints. The rest are those that trials were seen to read.
"""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sweep.errors import InputError
from sweep.protocol import OpenedFile, SeenFile
from sweep.spec.file import SweepFile
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths, display_path
from sweep.usercode import copies
from sweep.usercode.description import Description
from sweep.usercode.fingerprints import (
    Role,
    fingerprint_file,
    fingerprint_source,
    matches,
    role_of,
    stamp_of,
)
from sweep.usercode.ownership import is_user_file
from sweep.usercode.project import is_source
from sweep.usercode.startup.sitecustomize import MOST_FILES

_DIFFED_FILES = 3
_START_SECONDS = 0.02  # no trial can have written a file this soon after its run began


class Changes:
    """Compares the project's files with what the journal has of them."""

    def __init__(self, journal: Journal, file: SweepFile, description: Description) -> None:
        self._journal, self._state = journal, journal.state
        self._file, self._paths = file, StudyPaths(file.study)
        self._description, self._project = description, description.project
        self._updates: dict[str, SeenFile | None] = {}
        self.secrets = file.spec.secrets()

    def since_last_run(self) -> list[str]:
        """The labels of the files that have changed. Call it before the new run is recorded."""
        if not self._state.runs:
            return []
        return sorted({*self._changed_beforehand(), *self._changed_of_those_read()})

    def diff(self, labels: list[str]) -> list[str]:
        """Lines that show how the first few of these files have changed."""
        secrets = self.secrets
        lines: list[str] = []
        for label in labels[:_DIFFED_FILES]:
            old = copies.last_copy(self._paths, len(self._state.runs), label)
            new = copies.content_to_copy(self._project.path(label))
            if old is not None and new is not None:
                lines += copies.short_diff(label, old, new, secrets)
        return lines

    def accept(self) -> None:
        """Records the files as they are now. Call it once the new run is recorded."""
        written, description = self._written(), self._description
        for path in description.likely:
            label = self._project.label(path)
            is_known = label in self._state.files or label in description.fingerprints
            if not (is_known or label in written or self._is_from_a_run(path, stamp_of(path)[1])):
                self._updates[label] = self._see(path, "script")
        if self._updates:
            self._journal.record({"event": "files", "files": self._updates})
        for label, seen in self._state.files.items():
            path = self._locate(label, seen)
            if seen["fingerprint"].startswith("module:") and self._file.spec.command is None:
                description.code.setdefault(path, path.read_bytes())  # so that workers pin it
            elif path in description.likely and path.suffix != ".py":
                description.watched.add(path)

    def save_copies(self) -> None:
        """Keeps the source and settings in the study, as this run finds them."""
        description, labels = self._description, self._project.label
        for path, content in description.code.items():
            copies.save_copy(self._paths, len(self._state.runs), labels(path), content)
        others = {*map(labels, description.stamps), *self._state.files}
        self._copy(others - set(map(labels, description.code)))

    def on_opened(self, files: list[OpenedFile], say: Callable[[str], None]) -> InputError | None:
        """Takes note of files that a trial has read. Gives the error if one has changed."""
        self._updates, changed = {}, None
        for opened in files:
            path = Path(opened.path)
            path = path if path in self._description.stamps else path.resolve()
            if not self._is_as_expected(path, opened, say):
                changed = path
        if self._updates:
            self._journal.record({"event": "files", "files": self._updates})
            self._copy(label for label, seen in self._updates.items() if seen)
        if changed is None:
            return None
        return InputError(
            f"{display_path(changed)} changed during the run, which stopped rather than mix two "
            "versions. Put it back, or run again with --accept-changes or --fresh. If trials write "
            "it themselves, list it under `ignore_changes`."
        )

    def _is_as_expected(self, path: Path, opened: OpenedFile, say: Callable[[str], None]) -> bool:
        description, label = self._description, self._project.label(path)
        if path in description.code and path not in description.watched:
            return True  # workers import it as the run found it
        if path in description.stamps:
            fingerprint = description.fingerprints[label]
            return opened.stamp == description.stamps[path] or matches(path, fingerprint)
        if seen := self._state.files.get(label):
            if opened.stamp == tuple(seen["stamp"]) or matches(path, seen["fingerprint"]):
                return True
            if is_written := label in self._written():
                self._updates[label] = None
            return is_written
        is_sweep_file = self._file.document and path == self._file.document.path.resolve()
        if is_sweep_file or self._is_from_a_run(path, opened.stamp[1]):
            return True
        if not self._project.counts(path) or self._is_full(path, say) or label in self._written():
            return True
        with suppress(OSError):
            self._updates[label] = seen = self._see(
                path, "module" if opened.is_import else "script"
            )
            if seen["stamp"][:2] != opened.stamp[:2]:  # what the trial read is gone already
                del self._updates[label]
                return False
        return True

    def _changed_beforehand(self) -> Iterable[str]:
        before, spec = self._state.run, self._file.spec
        now, earlier = self._description.fingerprints, before.sources
        # A file that only begins or ceases to be watched has not changed.
        lists = [(each.watch, each.ignore_changes) for each in (before.spec, spec)]
        is_same_set = lists[0] == lists[1] and not before.is_format_1
        for label in {*now, *earlier}:
            path = self._project.path(label)
            if label not in earlier:
                is_changed = is_same_set
            elif label not in now:
                is_changed = is_same_set and is_user_file(path)
                is_changed |= path.is_file() and not self._is_unchanged(label, earlier[label])
            else:
                is_changed = now[label] != earlier[label]
                is_changed = is_changed and not self._is_unchanged(label, earlier[label])
            if is_changed and not self._project.is_ignored(label):
                yield label

    def _changed_of_those_read(self) -> Iterable[str]:
        written = self._written()
        for label, seen in self._state.files.items():
            path = self._locate(label, seen)
            if label in written or self._project.is_ignored(label):
                self._updates[label] = None
            elif not path.is_file():
                self._updates[label] = None
                yield label
            elif stamp_of(path) != tuple(seen["stamp"]):
                now = self._updates[label] = self._see(path, role_of(seen["fingerprint"]))
                differs = now["fingerprint"] != seen["fingerprint"]
                if differs and not self._is_unchanged(label, seen["fingerprint"]):
                    yield label

    def _is_unchanged(self, label: str, fingerprint: str) -> bool:
        """For a fingerprint that differs, which one from another Python or format 1 may."""
        path = self._project.path(label)
        if path.suffix == ".py" and (
            old := copies.last_copy(self._paths, len(self._state.runs), label)
        ):
            role = role_of(self._description.fingerprints.get(label, fingerprint))
            with suppress(OSError, SyntaxError, ValueError):
                if fingerprint_source(old, role) == fingerprint_file(path, role):
                    return True
        return matches(path, fingerprint)

    def _see(self, path: Path, role: Role) -> SeenFile:
        seen = SeenFile(stamp=stamp_of(path), fingerprint=fingerprint_file(path, role))
        if not path.is_relative_to(self._project.base):
            seen["at"] = str(path)
        return seen

    def _locate(self, label: str, seen: SeenFile) -> Path:
        """A file outside the sweep file's folder may have moved with the project, or stayed."""
        path = self._project.path(label)
        return Path(seen["at"]) if "at" in seen and not path.exists() else path

    def _is_from_a_run(self, path: Path, modified_ns: int) -> bool:
        """Whether the file was last written while trials ran, which makes it their output."""
        # People edit source while they wait, so only this run can be taken to have generated it.
        modified, runs = modified_ns / 1e9, self._state.runs[-1 if is_source(path) else 0 :]
        ends = [*(run.ended_at for run in runs[:-1]), time.time() + _START_SECONDS]
        spans = zip((run.time + _START_SECONDS for run in runs), ends, strict=True)
        return any(began < modified <= ended for began, ended in spans)

    def _written(self) -> set[str]:
        """The labels of files that were there before a run, and that trials then wrote to."""
        with suppress(FileNotFoundError):
            return set(map(os.fsdecode, self._paths.written.read_bytes().split(b"\0")))
        return set()

    def _is_full(self, path: Path, say: Callable[[str], None]) -> bool:
        is_full = len(self._state.files) + len(self._updates) >= MOST_FILES and not is_source(path)
        if is_full:
            say(
                f"Warning: trials read more than {MOST_FILES:,} files, and a change to the rest "
                "will go unnoticed. Name them under `watch`."
            )
        return is_full

    def _copy(self, labels: Iterable[str]) -> None:
        for label in labels:
            content = copies.content_to_copy(self._project.path(label))
            copies.save_copy(self._paths, len(self._state.runs), label, content)

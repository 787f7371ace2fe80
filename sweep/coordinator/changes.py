"""Whether the user's code or data has changed: since the last run, and during this one.

Two kinds of file count. Some are known beforehand, from the sweep file and from import statements,
and each `run` event has their fingerprints. The rest are those that trials were seen to read.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sweep.errors import InputError
from sweep.protocol import OpenedFile, SeenFile
from sweep.spec.file import SweepFile
from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths, display_path
from sweep.usercode import copies
from sweep.usercode.description import Description, sampler_code
from sweep.usercode.fingerprints import (
    Role,
    fingerprint_file,
    fingerprint_source,
    matches,
    role_of,
    stamp_of,
)
from sweep.usercode.outputs import FileList, Listing
from sweep.usercode.ownership import is_user_file
from sweep.usercode.project import is_source
from sweep.usercode.startup.sitecustomize import MAYBE, MOST_FILES
from sweep.usercode.surroundings import list_surroundings

_DIFFED_FILES = 3
_START_SECONDS = 0.02  # no trial can have written a file this soon after its run began


class Changes:
    """Compares the project's files with what the journal has of them."""

    def __init__(self, journal: Journal, file: SweepFile, description: Description) -> None:
        self._journal, self._state = journal, journal.state
        self._file, self._paths = file, StudyPaths(file.study)
        self._description, self._project = description, description.project
        self._updates: dict[str, SeenFile | None] = {}
        self._written = FileList(self._paths.written)
        # Python cannot see whether trials write these. One that changes while they run is theirs.
        self._maybe_written = FileList(Path(f"{self._paths.written}{MAYBE}"))
        self._at_start: Listing | None = None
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
        if gone := [label for label in labels if self._is_deleted(label)][:_DIFFED_FILES]:
            lines.append(f"Deleted: {', '.join(gone)}. For a cache, {self._how_to_ignore(gone)}")
        return lines

    def accept(self) -> None:
        """Records the files as they are now. Call it once the new run is recorded."""
        description = self._description
        for path in description.likely | description.mentioned_files(self._file.spec):
            label = self._project.label(path)
            is_known = label in self._state.files or label in description.fingerprints
            if not (is_known or self._is_excepted(path) or self._is_sweep_file(path)):
                self._updates[label] = seen = self._see(path, "script")
                # One that a command names, and that an earlier run made, may be its output.
                is_made = not is_source(path) and self._is_from_a_run(path)
                if is_made or path not in description.likely:
                    seen["unread"] = True
        if self._updates:
            self._journal.record({"event": "files", "files": self._updates})
        for label, seen in self._state.files.items():
            path = self._locate(label, seen)
            if seen["fingerprint"].startswith("module:") and self._file.spec.command is None:
                description.code.setdefault(path, path.read_bytes())  # so that workers pin it
            elif path in description.likely and path.suffix != ".py" and "unread" not in seen:
                description.watched.add(path)

    def save_copies(self) -> None:
        """Keeps the source and settings in the study, as this run finds them."""
        description, labels = self._description, self._project.label
        for path, content in (sampler_code(self._file) | description.code).items():
            copies.save_copy(self._paths, len(self._state.runs), labels(path), content)
        others = {*map(labels, description.stamps), *self._state.files}
        self._copy(others - set(map(labels, description.code)))
        self._list_surroundings(others)
        self._at_start = Listing(description.base)

    def on_opened(self, files: list[OpenedFile], say: Callable[[str], None]) -> InputError | None:
        """Takes note of files that a trial has read. Gives the error if one has changed."""
        self._updates, changed = {}, {}
        for opened in files:
            path = Path(opened.path)
            path = path if path in self._description.stamps else self._project.as_named(path)
            if not (self._is_as_expected(path, opened, say) or self._forget_if_output(path)):
                changed[self._project.label(path)] = path
        if self._updates:
            self._journal.record({"event": "files", "files": self._updates})
            self._copy(label for label, seen in self._updates.items() if seen)
        if not changed:
            return None
        return InputError(
            f"{', '.join(map(display_path, changed.values()))} changed during the run, which "
            "stopped rather than mix two versions. Put it back, or run again with "
            "--accept-changes or --fresh. If trials write it themselves, "
            f"{self._how_to_ignore(changed)} No result is lost by that."
        )

    def _how_to_ignore(self, labels: Iterable[str]) -> str:
        globs = json.dumps([*self._file.spec.ignore_changes, *labels], ensure_ascii=False)
        return f"put `ignore_changes: {globs}` in the sweep file and run again."

    def _is_as_expected(self, path: Path, opened: OpenedFile, say: Callable[[str], None]) -> bool:
        description, label = self._description, self._project.label(path)
        if opened.is_import and path in description.code and path not in description.watched:
            return True  # workers import it as the run found it
        seen = self._state.files.get(label)
        if path in description.stamps:
            fingerprint = description.fingerprints[label]
            if opened.stamp != description.stamps[path] and not matches(path, fingerprint):
                return False
            if opened.is_import or role_of(fingerprint) == "script":
                return True
        if seen:
            if opened.stamp == tuple(seen["stamp"]) or matches(path, seen["fingerprint"]):
                was_imported = role_of(seen["fingerprint"]) == "module"
                if "unread" in seen and path in description.likely:
                    self._maybe_written.add(self._real_label(path))
                if "unread" in seen or (was_imported and not opened.is_import):
                    return self._note(path, opened)
                return True
            return "unread" in seen and self._note(path, opened)
        if self._is_sweep_file(path) or not self._project.counts(path):
            return True
        if self._is_excepted(path) or self._is_full(path, say):
            return True
        if self._at_start and self._at_start.lacks(path.resolve()):
            self._maybe_written.add(self._real_label(path))
        return self._note(path, opened)

    def _forget_if_output(self, path: Path) -> bool:
        """Whether a file that has changed during the run is the trials' own."""
        if path in self._description.stamps:
            return False
        if self._real_label(path) in self._maybe_written:
            self._written.add(self._real_label(path))
        is_output, label = self._is_excepted(path), self._project.label(path)
        if is_output and label in self._state.files:
            self._updates[label] = None
        return is_output

    def _note(self, path: Path, opened: OpenedFile) -> bool:
        """Records a file that was read. False if what the trial read is gone already."""
        label = self._project.label(path)
        was_run = (noted := self._updates.get(label)) and role_of(noted["fingerprint"]) == "script"
        with suppress(OSError):
            seen = self._see(path, "module" if opened.is_import and not was_run else "script")
            if seen["stamp"][:2] != opened.stamp[:2]:
                return False
            self._updates[label] = seen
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
        for label, seen in self._state.files.items():
            path = self._locate(label, seen)
            may_be_output = "unread" in seen or self._real_label(path) in self._maybe_written
            if self._is_excepted(path) or self._project.is_ignored(label):
                self._updates[label] = None
            elif not path.is_file():
                self._updates[label] = None
                if not may_be_output:
                    yield label
            elif stamp_of(path) != tuple(seen["stamp"]):
                now = self._updates[label] = self._see(path, role_of(seen["fingerprint"]))
                if "unread" in seen:
                    now["unread"] = True
                if may_be_output and self._is_from_a_run(path):
                    continue
                differs = now["fingerprint"] != seen["fingerprint"]
                if differs and not self._is_unchanged(label, seen["fingerprint"]):
                    yield label

    def _is_unchanged(self, label: str, fingerprint: str) -> bool:
        """For a fingerprint that differs, which one from another Python or format 1 may."""
        path = self._project.path(label)
        if path.suffix == ".py" and (
            old := copies.last_copy(self._paths, len(self._state.runs), label)
        ):
            latest = self._description.fingerprints.get(label, fingerprint)
            role = role_of(fingerprint if fingerprint.startswith("script:") else latest)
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

    def _is_from_a_run(self, path: Path) -> bool:
        """Whether the file was last written while the trials of an earlier run ran."""
        modified = path.stat().st_mtime
        return any(run.time + _START_SECONDS < modified <= run.ended_at for run in self._state.runs)

    def _real_label(self, path: Path) -> str:
        return self._project.label(path.resolve())

    def _is_excepted(self, path: Path) -> bool:
        """Whether trials write the file that `path` leads to, or `ignore_changes` lists it."""
        label = self._real_label(path)
        return label in self._written or self._project.is_ignored(label)

    def _is_sweep_file(self, path: Path) -> bool:
        document = self._file.document
        return document is not None and path.resolve() == document.path.resolve()

    def _is_deleted(self, label: str) -> bool:
        path = self._project.path(label)
        return label in self._state.files and not (is_source(path) or path.exists())

    def _is_full(self, path: Path, say: Callable[[str], None]) -> bool:
        is_full = len(self._state.files) + len(self._updates) >= MOST_FILES and not is_source(path)
        if is_full:
            say(
                f"Warning: trials read more than {MOST_FILES:,} files, and a change to the rest "
                "will go unnoticed. Name them under `watch`."
            )
        return is_full

    def _list_surroundings(self, labels: set[str]) -> None:
        """Lists the project's other files, if trials run a program that is not Python."""
        project, document, unseen = self._project, self._file.document, self._description.unseen
        sources = {label for label in labels if is_source(Path(label))}
        scripts = [project.path(label) for label in sources if not label.endswith(".py")]
        if document and (unseen or scripts):
            known = {*sources, *self._description.fingerprints, document.path.name}
            listing = self._paths.surroundings(len(self._state.runs))
            list_surroundings(project, unseen or project.folders(scripts), known, listing)

    def _copy(self, labels: Iterable[str]) -> None:
        for label in labels:
            content = copies.content_to_copy(self._project.path(label))
            copies.save_copy(self._paths, len(self._state.runs), label, content)

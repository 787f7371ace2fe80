"""Checkpoints: immutable folders named by epoch and attempt.

The write protocol: an attempt claims the trial with an empty file, and removes earlier attempts'
claims and whatever they had aside, so that one still alive somewhere can publish nothing more. A
checkpoint is filled aside, given a manifest with a checksum, and renamed into `checkpoints/`.
Nothing on that path frees a block of the disk, which can take longer than a small trial.

The manifest holds the reports since the checkpoint before, and the run that made them. Old
checkpoints go only once the journal has their epochs, so the manifests can always supply whatever
the journal missed.
"""

import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from sweep.protocol import Report
from sweep.store.files import DiskFullError, is_disk_full
from sweep.store.paths import TrialPaths

MANIFEST = ".manifest.json"
_NAME = re.compile(r"epoch-(\d+)(?:-step-(\d+))?_attempt-(\d+)")
_CLAIMED = re.compile(r"\.attempt-(\d+)(?:\.aside(?:-\w+)?)?")
_KEPT = re.compile(r"kept-attempt-\d+")
_RANK_LOG = re.compile(r"train-rank-\d+\.log")
_CHUNK_BYTES = 256 * 1024

Save = Callable[[Path], Any]


class Superseded(BaseException):
    """A later attempt owns the trial. Not an Exception, so that a trainer does not catch it."""


@dataclass(frozen=True, order=True)
class Checkpoint:
    """One saved folder. They sort from oldest to newest."""

    epoch: int  # epochs completed
    step: int  # steps into the next one
    attempt: int
    path: Path

    def manifest(self) -> dict[str, Any] | None:
        try:
            return json.loads((self.path / MANIFEST).read_bytes())
        except (OSError, ValueError):
            return None

    def is_intact(self) -> bool:
        """Whether its files are as they were saved."""
        manifest = self.manifest()
        if not isinstance(manifest, dict):
            return False
        try:
            return manifest.pop("checksum", None) == _checksum(self.path, manifest)
        except FileNotFoundError:
            return False

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def list_checkpoints(paths: TrialPaths) -> list[Checkpoint]:
    """A trial's checkpoints, oldest first."""
    folder = paths.checkpoints
    return sorted(
        Checkpoint(int(match[1]), int(match[2] or 0), int(match[3]), folder / match[0])
        for match in _matching(_NAME, folder)
    )


def own_files(paths: TrialPaths) -> list[Path]:
    """What the trainer has put in the trial's folder by itself, as a command does."""
    ours = (paths.log, paths.params, paths.checkpoints, paths.pictures, paths.superseded)
    configs = (paths.config(".yaml"), paths.config(".json"))
    found = [*paths.root.iterdir(), *paths.checkpoints.glob("*")]
    return [
        path for path in found if path not in (*ours, *configs) and not _is_bookkeeping(path.name)
    ]


def _is_bookkeeping(name: str) -> bool:
    """Whether a name in a trial's folder, or among its checkpoints, is one that we gave."""
    return any(ours.fullmatch(name) for ours in (_NAME, _CLAIMED, _KEPT, _RANK_LOG))


class Attempt:
    """One attempt's right to write in a trial's folder."""

    def __init__(
        self, paths: TrialPaths, number: int, run: float | None = None, claims: bool = True
    ) -> None:
        """`run` is the time at which the journal says that this attempt's run began.

        Of several ranks, only the chief `claims` the trial, and only it may publish.
        """
        self._paths, self._number, self._run = paths, number, run
        self._claim = paths.root / f".attempt-{number}"
        self._aside = paths.root / f".attempt-{number}.aside"
        earlier = self._stake(saved_up_to=number - 1) if claims else []
        # True when an attempt before never ended, and so might still be writing.
        self.took_over = bool(earlier)
        for path in sorted(earlier):  # each claim before what it has aside
            _remove(path)

    def publish(self, write: Save, final: Path) -> None:
        """Has `write` make a file or folder aside, which then becomes `final` in one step."""
        try:
            self._check_current()
            write(self._aside)
            self._check_current()
            self._aside.rename(final)
        except BaseException as error:
            is_full = is_disk_full(error, self._paths.root)
            _remove(self._aside)
            self._check_current()
            if is_full:
                raise DiskFullError(self._paths.root) from error
            raise

    def save(
        self, fill: Save, epoch: int, step: int, since: int, reports: list[Report], last: bool
    ) -> Path:
        """Has `fill` write a checkpoint `step` steps after `epoch`, and returns its folder.

        `reports` are those made `since` the epoch of the checkpoint before. `last` says that the
        trial ends here for good.
        """
        name = f"epoch-{epoch:04d}{f'-step-{step}' if step else ''}_attempt-{self._number}"
        final = self._paths.checkpoints / name
        manifest = {"since": since, "reports": reports, "last": last, "run": self._run}

        def write(aside: Path) -> None:
            aside.mkdir()
            fill(aside)
            manifest["checksum"] = _checksum(aside, manifest)
            (aside / MANIFEST).write_bytes(json.dumps(manifest).encode())
            final.parent.mkdir(exist_ok=True)

        self.publish(write, final)
        return final

    def renew_aside(self) -> None:
        """For a folder that other machines fill: NFS may lead an old name to an old checkpoint."""
        self._aside = self._claim.with_name(f"{self._claim.name}.aside-{os.urandom(4).hex()}")

    def keep_own_files(self, attempt: int) -> None:
        """Copies the trainer's own files as `attempt` left them, before training changes them."""
        kept, root = self._paths.kept_files(attempt), self._paths.root
        if kept.exists() or not (files := own_files(self._paths)):
            return

        def write(aside: Path) -> None:
            for path in files:
                (copy := aside / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir() and not path.is_symlink():
                    shutil.copytree(path, copy, symlinks=True)
                elif path.is_file() or path.is_symlink():
                    shutil.copy2(path, copy, follow_symlinks=False)

        self.publish(write, kept)

    def release(self) -> None:
        """Gives up the claim, as the attempt ends."""
        self._claim.unlink(missing_ok=True)

    def _stake(self, saved_up_to: int) -> list[Path]:
        """Makes the claim, and returns what earlier attempts have left."""
        root = self._paths.root
        root.mkdir(parents=True, exist_ok=True)
        try:
            self._claim.touch(exist_ok=False)
        except FileExistsError:
            raise Superseded from None
        claims = {match[0]: int(match[1]) for match in _matching(_CLAIMED, root)}
        saved = max((c.attempt for c in list_checkpoints(self._paths)), default=0)
        if saved > saved_up_to or max(claims.values(), default=0) > self._number:
            self.release()
            raise Superseded
        return [root / name for name, number in claims.items() if number < self._number]

    def _check_current(self) -> None:
        if not self._claim.exists():
            # A later attempt removed it, or the trainer cleared its own folder.
            self._stake(saved_up_to=self._number)


def _matching(pattern: re.Pattern[str], folder: Path) -> list[re.Match[str]]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 (several times faster than iterdir)
    except FileNotFoundError:
        return []
    return list(filter(None, map(pattern.fullmatch, names)))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _checksum(folder: Path, manifest: dict[str, Any]) -> str:
    digest = xxhash.xxh3_128(json.dumps(manifest).encode())
    top = str(folder)
    for parent, folders, names in os.walk(top):
        folders.sort()
        for name in sorted(names):
            if name == MANIFEST and parent == top:
                continue
            digest.update(os.fsencode(f"{parent[len(top) :]}/{name}\0"))
            with open(f"{parent}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                while chunk := file.read(_CHUNK_BYTES):
                    digest.update(chunk)
    return digest.hexdigest()

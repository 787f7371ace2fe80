"""Checkpoints: immutable folders named by epoch and attempt.

The write protocol: an attempt claims a staging folder of its own, and removes those of earlier
attempts, so that one still alive somewhere can publish nothing more. A checkpoint is filled
inside the staging folder, given a manifest with a checksum, and renamed into `checkpoints/`.

The manifest holds the reports since the checkpoint before. Old checkpoints go only once the journal
has their epochs, so the manifests can always supply whatever the journal missed.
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

from sweep.store.files import DiskFullError, is_disk_full
from sweep.store.history import Report
from sweep.store.paths import TrialPaths

MANIFEST = ".manifest.json"
_NAME = re.compile(r"epoch-(\d+)(?:-step-(\d+))?_attempt-(\d+)")
_STAGING = ".attempt-"
_CHUNK_BYTES = 256 * 1024

Save = Callable[[Path], Any]


class Superseded(BaseException):
    """A later attempt owns the trial. Not an Exception, so that a trainer does not catch it."""


@dataclass(frozen=True, order=True)
class Checkpoint:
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
    """Oldest first."""
    folder = paths.checkpoints
    try:
        names = os.listdir(folder)  # noqa: PTH208 (several times faster than iterdir)
    except FileNotFoundError:
        return []
    return sorted(
        Checkpoint(int(match[1]), int(match[2] or 0), int(match[3]), folder / match[0])
        for match in map(_NAME.fullmatch, names)
        if match
    )


class Attempt:
    """One attempt's right to write a trial's checkpoints."""

    def __init__(self, paths: TrialPaths, number: int) -> None:
        self._paths, self._number = paths, number
        self.staging = paths.root / f"{_STAGING}{number}"
        try:
            self.staging.mkdir(parents=True)
        except FileExistsError:
            raise Superseded from None
        claims = self._claims()
        if max(claims) > number or any(c.attempt >= number for c in list_checkpoints(paths)):
            self.release()
            raise Superseded
        # True when the attempt before never ended, and so might still be writing.
        self.took_over = len(claims) > 1
        for earlier in claims.keys() - {number}:
            shutil.rmtree(claims[earlier], ignore_errors=True)

    def save(
        self, fill: Save, epoch: int, step: int, since: int, reports: list[Report], last: bool
    ) -> Path:
        name = f"epoch-{epoch:04d}{f'-step-{step}' if step else ''}_attempt-{self._number}"
        aside, final = self.staging / name, self._paths.checkpoints / name
        manifest = {"since": since, "reports": reports, "last": last}
        try:
            if not self.staging.exists():
                self._check_current()
                self.staging.mkdir(parents=True)  # the trainer cleared its own folder
            aside.mkdir()
            fill(aside)
            manifest["checksum"] = _checksum(aside, manifest)
            (aside / MANIFEST).write_bytes(json.dumps(manifest).encode())
            final.parent.mkdir(exist_ok=True)
            aside.rename(final)
        except Exception as error:
            self._check_current()
            full = is_disk_full(error, self._paths.root)
            shutil.rmtree(aside, ignore_errors=True)
            if full:
                raise DiskFullError(self._paths.root) from error
            raise
        return final

    def release(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)

    def _claims(self) -> dict[int, Path]:
        found = self._paths.root.glob(f"{_STAGING}*")
        return {int(path.name.removeprefix(_STAGING)): path for path in found}

    def _check_current(self) -> None:
        attempts = [*self._claims(), *(c.attempt for c in list_checkpoints(self._paths))]
        if max(attempts, default=0) > self._number:
            raise Superseded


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

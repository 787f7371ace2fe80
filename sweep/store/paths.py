"""Every path inside a study."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep.spec.values import json_text

WORKERS_LOG_HEADING = b"sweep: what workers print outside a trial\n"


@dataclass(frozen=True)
class TrialPaths:
    """The paths inside one trial's folder."""

    root: Path
    rank: int = 0  # whose `log` it is

    @property
    def params(self) -> Path:
        return self.root / "params.json"

    @property
    def log(self) -> Path:
        return self.root / log_name(self.rank)

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def superseded(self) -> Path:
        """A command's files from before it started again, which it must not find."""
        return self.root / "superseded"

    @property
    def pictures(self) -> Path:
        return self.root / "pictures"

    @property
    def preparation(self) -> Path:
        """Under `folds`: what was learned from the training rows of this trial's fold."""
        return self.root / "preparation.json"

    def config(self, suffix: str) -> Path:
        """The copy of a command's `config`, with the trial's parameters in it."""
        return self.root / f"sweep-config{suffix}"

    def kept_files(self, attempt: int) -> Path:
        """A copy of the trainer's own files as `attempt` left them."""
        return self.root / f"kept-attempt-{attempt}"


@dataclass(frozen=True)
class StudyPaths:
    """The paths inside a study's folder."""

    root: Path

    @property
    def journal(self) -> Path:
        return self.root / "journal.jsonl"

    @property
    def lock(self) -> Path:
        return self.root / ".lock"

    @property
    def results(self) -> Path:
        return self.root / "results.parquet"

    @property
    def history(self) -> Path:
        return self.root / "history.parquet"

    @property
    def workers_log(self) -> Path:
        """What workers print outside a trial. A user's own file of that name is passed over."""
        for number in itertools.count(1):
            path = self.root / f"workers{f'-{number}' * (number > 1)}.log"
            if not path.exists() or begins_with(path, WORKERS_LOG_HEADING):
                return path
        raise AssertionError

    @property
    def scratch(self) -> Path:
        """Where the files that trials open are noted during a run."""
        return self.root / ".opened"

    @property
    def requests(self) -> Path:
        """Where `sweep add` and `sweep stop` leave word for the run."""
        return self.root / ".requests"

    @property
    def provenances(self) -> Path:
        return self.root / "provenance"

    @property
    def written(self) -> Path:
        """The list of the project's files that trials have written to."""
        return self.provenances / "written"

    @property
    def preparation(self) -> Path:
        return self.root / "preparation.json"

    @property
    def init_from(self) -> Path:
        return self.root / "init_from"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def tensorboard(self) -> Path:
        return self.root / "tensorboard"

    @property
    def trials(self) -> Path:
        return self.root / "trials"

    def trial(self, name: str) -> TrialPaths:
        return TrialPaths(self.root / trial_folder(name))

    def provenance(self, run: int) -> Path:
        return self.provenances / f"run-{run}"

    def run_facts(self, run: int) -> Path:
        return self.provenance(run) / "provenance.json"

    def sweep_file_copy(self, run: int) -> Path:
        return self.provenance(run) / "sweep.yaml"

    def surroundings(self, run: int) -> Path:
        """The list of the project's other files, which a shell script may have read."""
        return self.provenance(run) / "other-files.json"

    def source_copy(self, run: int) -> Path:
        """The trainer's source as that run saw it, laid out as it was around the sweep file."""
        return self.provenance(run) / "source"


def log_name(rank: int) -> str:
    """The name of a rank's log, in its trial's folder."""
    return f"train-rank-{rank}.log" if rank else "train.log"


def trial_folder(name: str) -> str:
    """The folder of the trial with this name, relative to the study."""
    return f"trials/{name}"


def display_path(path: Path) -> str:
    """The short way to write a path that lies under the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def begins_with(path: Path, start: bytes) -> bool:
    """Whether the file begins with these bytes, by which sweep knows a file as its own."""
    with path.open("rb") as file:
        return file.read(len(start)) == start


def params_text(params: Mapping[str, Any]) -> str:
    """The content of a trial's params.json."""
    return json_text(params, indent=2) + "\n"

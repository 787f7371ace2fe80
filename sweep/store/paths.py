"""Every path inside a study."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TrialPaths:
    root: Path

    @property
    def params(self) -> Path:
        return self.root / "params.json"

    @property
    def log(self) -> Path:
        return self.root / "train.log"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def pictures(self) -> Path:
        return self.root / "pictures"


@dataclass(frozen=True)
class StudyPaths:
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
        return self.root / "workers.log"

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
        return self.root / "provenance" / f"run-{run}"

    def run_facts(self, run: int) -> Path:
        return self.provenance(run) / "provenance.json"

    def sweep_file_copy(self, run: int) -> Path:
        return self.provenance(run) / "sweep.yaml"

    def source_copy(self, run: int) -> Path:
        """The trainer's source as that run saw it, laid out as it was around the sweep file."""
        return self.provenance(run) / "source"


def trial_folder(name: str) -> str:
    """Relative to the study."""
    return f"trials/{name}"


def display_path(path: Path) -> str:
    """The short way to write a path that lies under the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

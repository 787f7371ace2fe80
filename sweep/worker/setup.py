"""What every worker is told about the run, once, as it starts."""

from dataclasses import dataclass, field
from pathlib import Path

from sweep.spec.schema import Spec
from sweep.store.paths import StudyPaths


@dataclass(frozen=True)
class Setup:
    """The sweep file, the study and the user's code, as the coordinator found them."""

    spec: Spec
    base: Path  # the sweep file's folder
    paths: StudyPaths
    code: dict[Path, bytes] = field(default_factory=dict)  # the user's Python files
    watched: tuple[Path, ...] = ()  # files that count, and that trials read from the disk
    function: bytes | None = None  # a pickled function that was given as an object
    runs: tuple[float, ...] = ()  # when each of the study's runs began; none for `check`
    observes: bool = False  # whether to note the files that the trainer reads
    gpus: int = 0  # how many each worker on this machine was given
    host: str = "127.0.0.1"  # this machine's address, for the other ranks of a trial
    rank: int = 0  # this worker's, in its team

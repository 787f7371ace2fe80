"""The commands that get a trained model out of a study."""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sweep.cli.reading import Json, StudyArgument, find_trial

if TYPE_CHECKING:
    from sweep.results.trained import Trained
    from sweep.results.trial import TrialResult

TrialArgument = Annotated[
    str | None, typer.Argument(metavar="[TRIAL]", help="A trial's number, or best (the default).")
]
EpochOption = Annotated[str, typer.Option(help="Which checkpoint: best, latest or a number.")]
OutOption = Annotated[
    Path | None, typer.Option("--out", "-o", help="The file to write. <study>.keras by default.")
]


def evaluate(
    study: StudyArgument,
    trial: TrialArgument = None,
    epoch: EpochOption = "best",
    as_json: Json = False,
) -> None:
    """Score a trial's model on the test set."""
    found, trained = _find(study, trial, epoch)
    with _quiet_tensorflow():
        metrics = trained.evaluate()
    if as_json:
        numbers = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
        print(json.dumps({"trial": found.number, "epoch": trained.epoch, **numbers}))
        return
    print(f"Trial {found.number} after epoch {trained.epoch}, on the test set:")
    for name, value in metrics.items():
        print(f"  {name:{max(map(len, metrics))}}  {value:.4g}")


def export(
    study: StudyArgument,
    trial: TrialArgument = None,
    epoch: EpochOption = "best",
    out: OutOption = None,
) -> None:
    """Write a trial's model as a .keras file."""
    found, trained = _find(study, trial, epoch)
    with _quiet_tensorflow():
        files, own_code = trained.export(out or Path(f"{found.study_paths.root.name}.keras"))
    print(f"Wrote trial {found.number} after epoch {trained.epoch} to {files[0]}")
    for file in files[1:]:
        print(f"Prepare new rows for it with sweep.Preparation.load({str(file)!r})")
    if own_code:
        print(f"keras.models.load_model will need custom_objects for {', '.join(own_code)}.")


def _find(source: Path, name: str | None, epoch: str) -> "tuple[TrialResult, Trained]":
    from sweep.results.study import load
    from sweep.results.trained import Trained

    trial = find_trial(load(source), "best" if name is None else name)
    which: Any = int(epoch) if epoch.isdecimal() else epoch
    return trial, Trained(trial, which)


@contextmanager
def _quiet_tensorflow() -> Iterator[None]:
    """Keeps TensorFlow's start-up off the terminal, and the user's prints out of the result."""
    from sweep.trainers.engine.preload import import_tensorflow

    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    terminal = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)  # some of it comes before any setting is read
    try:
        import_tensorflow()
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
    with redirect_stdout(sys.stderr):
        yield

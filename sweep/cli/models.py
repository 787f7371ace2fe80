"""The commands that get a trained model out of a study."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.cli.arguments import EpochOption, JsonOption, StudyArgument, TrialArgument, find_trial
from sweep.results.study import load
from sweep.results.trial import TrialResult
from sweep.views.json_output import evaluation_json
from sweep.views.text import say

if TYPE_CHECKING:
    from sweep.results.network import SavedNetwork


def evaluate(
    source: StudyArgument,
    trial: TrialArgument = None,
    epoch: EpochOption = "best",
    as_json: JsonOption = False,
) -> None:
    """Score a trial's model on the test set."""
    chosen = find_trial(load(source), trial)
    trained = _trained(chosen, epoch)
    with _quiet_tensorflow():
        metrics = trained.evaluate()
    if as_json:
        print(evaluation_json(chosen.number, trained.epoch, metrics))
        return
    say(f"Trial {chosen.number} after epoch {trained.epoch}, on the test set:")
    for name, value in metrics.items():
        say(f"  {name:{max(map(len, metrics))}}  {value:.4g}")


def export_model(trial: TrialResult, epoch: str, path: Path) -> None:
    trained = _trained(trial, epoch)
    with _quiet_tensorflow():
        files, own_code = trained.export(path)
    say(f"Wrote trial {trial.number} after epoch {trained.epoch} to {files[0]}")
    for file in files[1:]:
        say(f"Prepare new rows for it with sweep.Preparation.load({str(file)!r})")
    if own_code:
        say(f"keras.models.load_model will need custom_objects for {', '.join(own_code)}.")


def _trained(trial: TrialResult, epoch: str) -> "SavedNetwork":
    which: Any = int(epoch) if epoch.isdecimal() else epoch
    return trial.trained(which)


@contextmanager
def _quiet_tensorflow() -> Iterator[None]:
    """Keeps TensorFlow's start-up off the terminal, and the user's prints out of the result."""
    from sweep.engine.preload import import_tensorflow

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

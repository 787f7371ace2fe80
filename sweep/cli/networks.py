"""The commands that get a trained model out of a study."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from sweep.cli.arguments import EpochOption, JsonOption, StudyArgument, TrialArgument, find_trial
from sweep.extras import BACKENDS
from sweep.results.network import SavedNetwork
from sweep.results.study import load
from sweep.results.trial import TrialResult
from sweep.views.json_output import evaluation_json
from sweep.views.text import say


def evaluate(
    source: StudyArgument,
    trial: TrialArgument = None,
    epoch: EpochOption = "best",
    as_json: JsonOption = False,
) -> None:
    """Score a trial's network on the test data. This needs a `model` study."""
    chosen = find_trial(load(source), trial)
    network = chosen.trained(_epoch(epoch))
    if os.environ.get("KERAS_BACKEND") not in BACKENDS:
        os.environ.pop("KERAS_BACKEND", None)  # only the engine's can evaluate
    with _quiet_backend(network):
        metrics = network.evaluate()
    if as_json:
        print(evaluation_json(chosen.number, network.epoch, metrics))
        return
    say(f"Trial {chosen.number} after epoch {network.epoch}, on the test set:")
    for name, value in metrics.items():
        say(f"  {name:{max(map(len, metrics))}}  {value:.4g}")


def export_model(trial: TrialResult, epoch: str, path: Path) -> None:
    """Writes the trial's network to `path`, and says how to load it. `epoch` is as typed."""
    network = trial.trained(_epoch(epoch))
    with _quiet_backend(network):
        files, arguments = network.export(path)
    say(f"Wrote trial {trial.number} after epoch {network.epoch} to {files[0]}")
    for file in files[1:]:
        say(f"Prepare its input with sweep.Preparation.load({str(file)!r})")
    if own_code := arguments.get("custom_objects"):
        say(f"keras.models.load_model will need custom_objects for {', '.join(own_code)}.")
    if "safe_mode" in arguments:
        say("keras.models.load_model will need safe_mode=False, since the file holds a lambda.")


def _epoch(option: str) -> Any:
    return int(option) if option.isdecimal() else option


@contextmanager
def _quiet_backend(network: SavedNetwork) -> Iterator[None]:
    """Keeps the backend's start-up off the terminal, and the user's prints out of the result."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    terminal = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)  # some of it comes before any setting is read
    try:
        network.import_keras()
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
    with redirect_stdout(sys.stderr):
        yield

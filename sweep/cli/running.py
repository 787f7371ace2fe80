"""The commands that take a sweep file, or make one."""

import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Option

from sweep.cli.arguments import JsonOption, StudyArgument
from sweep.store.owner import open_sweep_file
from sweep.usercode.saved import open_to_run
from sweep.views.json_output import confirmation_json
from sweep.views.text import say
from sweep.wording import counted

FileArgument = Annotated[Path, Argument(metavar="FILE", help="The sweep file.")]
_ONE_OFF_FLAGS = ("--fresh", "--retry-failed", "--accept-changes")


def run(
    file: FileArgument,
    workers: Annotated[int | None, Option(help="How many processes train at once.")] = None,
    trials: Annotated[int | None, Option(help="How many configurations, over all runs.")] = None,
    epochs: Annotated[int | None, Option(help="Each trial's epochs, over all runs.")] = None,
    dir: Annotated[Path | None, Option(help="The study's folder.")] = None,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Train failed trials again.")
    ] = False,
    accept_changes: Annotated[
        bool, Option("--accept-changes", help="Keep the study though its code or data changed.")
    ] = False,
    fresh: Annotated[
        bool, Option("--fresh", help="Move the old study aside and start a new one.")
    ] = False,
    debug: Annotated[
        bool, Option("--debug", help="Train one throwaway trial here, where pdb works.")
    ] = False,
    # Every run resumes. As an unknown option, this would be answered with the suggestion --fresh.
    resume: Annotated[bool, Option("--resume", hidden=True)] = False,
) -> None:
    """Start a study, or resume it after a kill or an edit.

    FILE is YAML that names the code to run, the metric to optimize and what to search:

    \b
      function: train.py:train    # def train(trial) reads trial.params
      minimize: val_loss          # which the function returns, or reports
      trials: 20
      params:
        units: [32, 64]
        lr: {float: [1e-4, 1e-1], log: true}

    The study goes in runs/, under the file's name. --workers, --trials, --epochs and --dir
    override the file for this run only.
    """
    sweep = open_to_run(
        file, accept_changes, workers=workers, trials=trials, epochs=epochs, dir=dir
    )
    if debug:
        from sweep.coordinator.debug import debug_trial

        debug_trial(sweep, say)
        return
    _exit_at_signals()
    from sweep.api import run_and_show

    if interruption := run_and_show(sweep, fresh, accept_changes, retry_failed)[1]:
        _exit_interrupted(interruption, _ONE_OFF_FLAGS)


def confirm(
    source: StudyArgument,
    top: Annotated[int, Option(min=1, help="How many of the best to train again.")] = 3,
    seeds: Annotated[int, Option(min=2, max=1000, help="How many new seeds each gets.")] = 5,
    workers: Annotated[int | None, Option(help="How many processes train at once.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Train the best trials again with new seeds. They are then ranked by their means."""
    _exit_at_signals()
    from sweep.api import Confirming, confirm_and_show

    study, interruption = confirm_and_show(source, Confirming(top, seeds), workers, quiet=as_json)
    if interruption:
        _exit_interrupted(interruption, ())
    if as_json:
        print(confirmation_json(study))


def check(file: FileArgument) -> None:
    """Validate a sweep file and show its space. Trains nothing."""
    from sweep.coordinator.check import check_sweep

    for line in check_sweep(open_to_run(file)):
        say(line)


def import_optuna(
    url: Annotated[str, Argument(metavar="URL", help="Optuna's storage, or its journal file.")],
    file: FileArgument,
    study: Annotated[str | None, Option(help="The study's name, if there are several.")] = None,
) -> None:
    """Add an Optuna study's finished trials as history."""
    from sweep.coordinator.history import add_history
    from sweep.integrations.optuna_history import read_history

    sweep = open_sweep_file(file)
    trials = read_history(url, study, sweep.spec)
    added = add_history(sweep, trials, say)
    known = f" The study had {len(trials) - added:,} already." if added < len(trials) else ""
    say(f"Imported {counted(added, 'trial')}, which count towards `trials`.{known}")


def import_wandb(
    file: Annotated[Path, Argument(metavar="FILE", help="The W&B sweep, in YAML or JSON.")],
) -> None:
    """Translate a W&B sweep, and print its sweep file."""
    from sweep.integrations.wandb.translate import translate_wandb

    # A sweep file is UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write(translate_wandb(file).encode())


def _exit_at_signals() -> None:
    """Until the run takes signals over it has changed nothing, so every flag is still needed."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: _exit_interrupted(number, leave_out=()))


def _exit_interrupted(number: int, leave_out: tuple[str, ...]) -> NoReturn:
    """Exits as of that signal, showing the command that continues, less `leave_out`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    is_module = Path(sys.argv[0]).name == "__main__.py"
    program = [sys.orig_argv[0], "-m", "sweep"] if is_module else ["sweep"]
    arguments = [argument for argument in sys.argv[1:] if argument not in leave_out]
    print(f"Interrupted. To continue: {shlex.join([*program, *arguments])}", file=sys.stderr)
    sys.exit(128 + number)

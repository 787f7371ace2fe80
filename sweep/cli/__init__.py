"""The command line. Only the commands that need a slow library import it, when they are called."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

import sweep
from sweep.cli import exporting, housekeeping, networks, reading, running, steering
from sweep.errors import InputError, SweepError
from sweep.views.text import printable, shell_path

app = typer.Typer(
    help="Runs hyperparameter sweeps, fast, and never loses work.",
    epilog="Begin with `sweep run --help`, which shows a sweep file.",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(running.run)
app.command()(running.check)
app.command()(reading.status)
app.command()(steering.add)
app.command()(steering.stop)
app.command()(reading.best)
app.command()(running.confirm)
app.command()(reading.logs)
app.command("eval")(networks.evaluate)
app.command()(exporting.export)
app.command()(exporting.report)
app.command()(exporting.dashboard)
app.command("list")(housekeeping.list_studies)
app.command()(housekeeping.clean)
app.command()(running.import_optuna)
app.command()(running.import_wandb)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version:
        print(f"sweep {sweep.__version__}")
        raise typer.Exit


def main() -> None:
    """Runs the command in `sys.argv`. A SweepError becomes one message and its exit status."""
    try:
        if sys.argv[1:] and (file := Path(sys.argv[1])).suffix in (".yaml", ".yml"):
            raise InputError(f"A command comes first, as in: sweep run {shell_path(file)}")
        app(prog_name="sweep")
    except SweepError as error:
        print(printable(error), file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # spares the exit a slow search for garbage

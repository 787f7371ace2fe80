"""The command line. Only the commands that need a slow library import it, when they are called."""

import gc
import sys

import typer

from sweep.cli import exporting, models, reading, running
from sweep.errors import SweepError
from sweep.views.text import printable

app = typer.Typer(
    help="Runs hyperparameter sweeps, fast, and never loses work.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(running.run)
app.command()(running.check)
app.command()(reading.status)
app.command()(reading.best)
app.command()(reading.logs)
app.command("eval")(models.evaluate)
app.command()(exporting.export)
app.command()(exporting.report)
app.command()(exporting.dashboard)
app.command()(running.import_wandb)


def main() -> None:
    try:
        app(prog_name="sweep")
    except SweepError as error:
        print(printable(error), file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # spares the exit a slow search for garbage

"""The command line. Commands import what they need when called, so that each starts quickly."""

import gc
import sys

import typer

from sweep.cli import exporting, importing, models, reading, running
from sweep.errors import SweepError
from sweep.views.text import printable

app = typer.Typer(
    help="Runs hyperparameter sweeps, fast, and never loses work.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (running, reading, exporting, importing):
    for command in module.COMMANDS:
        app.command()(command)
app.command("eval")(models.evaluate)


def main() -> None:
    try:
        app(prog_name="sweep")
    except SweepError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # spares the exit a slow search for garbage

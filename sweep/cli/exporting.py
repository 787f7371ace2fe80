"""The commands that write something derived: `export`, `report` and `dashboard`."""

import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from sweep.cli.arguments import EpochOption, StudyArgument, TrialArgument, find_trial
from sweep.cli.networks import export_model
from sweep.errors import InputError
from sweep.results.study import Study, load
from sweep.spec.credentials import redact
from sweep.store.files import explaining_write
from sweep.store.folder import report_path
from sweep.store.paths import display_path
from sweep.views.text import say, shell_path
from sweep.wording import counted

_SCREEN_VARIABLES = {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}


def export(
    source: StudyArgument,
    trial: TrialArgument = None,
    epoch: EpochOption = "best",
    out: Annotated[
        Path | None, Option("--out", "-o", help="The file to write. <study>.keras by default.")
    ] = None,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Write TensorBoard's files, in the study.")
    ] = False,
    optuna: Annotated[
        str | None, Option(metavar="URL", help="Copy the study to this Optuna storage.")
    ] = None,
    name: Annotated[
        str | None, Option(help="Its name in that storage. The folder's by default.")
    ] = None,
) -> None:
    """Write a .keras model, TensorBoard logs or an Optuna study."""
    if name is not None and optuna is None:
        raise InputError("--name names the copy in an Optuna storage. Add --optuna URL.")
    study = load(source)
    if tensorboard:
        _export_tensorboard(study)
    if optuna is not None:
        from sweep.integrations.optuna import to_optuna

        copy = to_optuna(study.state, name or study.dir.name, optuna)
        say(f"Copied {counted(len(study), 'trial')} to {redact(optuna)} as {copy.study_name}")
    names_a_model = trial is not None or out is not None or epoch != "best"
    if names_a_model or not (tensorboard or optuna is not None):
        export_model(find_trial(study, trial), epoch, out or Path(f"{study.dir.name}.keras"))


def report(
    source: StudyArgument,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="The file to write. report.html in the study by default."),
    ] = None,
    show: Annotated[bool, Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Write one HTML page that shows the whole study."""
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError("A report's file must end in .html, as in --out report.html.")
    from sweep.views.report import write_report

    study = load(source)
    path = (out or report_path(study.paths)).absolute()
    with explaining_write(path):
        write_report(study, path)
    say(f"Wrote {display_path(path)}")
    if show:
        webbrowser.open(path.as_uri())


def dashboard(
    source: StudyArgument,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8080,
) -> None:
    """Serve optuna-dashboard on this machine. It shows a copy of the study."""
    from sweep.views.dashboard import HOST, create_server

    with create_server(load(source), port) as server, suppress(KeyboardInterrupt):
        address = f"http://{HOST}:{server.server_port}/dashboard/studies/0"
        say(f"Serving {address} until Ctrl-C.")
        # With no screen, Python would start a text browser here and wait for it.
        has_screen = sys.platform == "darwin" or _SCREEN_VARIABLES & os.environ.keys()
        if has_screen and sys.stdout.isatty():
            webbrowser.open(address)
        server.serve_forever()


def _export_tensorboard(study: Study) -> None:
    from sweep.views.tensorboard import EventWriter

    if study.live and study.state.spec.tensorboard:
        done = "The run is writing TensorBoard's files already"
    else:
        with explaining_write(study.paths.tensorboard):
            done = f"Wrote {counted(EventWriter(study.state, study.paths).finish(), 'trial')}"
    say(f"{done}. To look: tensorboard --logdir {shell_path(study.paths.tensorboard)}")

"""The commands that write something derived: `export`, `report` and `dashboard`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from sweep.cli import models
from sweep.cli.reading import StudyArgument
from sweep.errors import InputError, SweepError


def export(
    study: StudyArgument,
    trial: models.TrialArgument = None,
    epoch: models.EpochOption = "best",
    out: models.OutOption = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write TensorBoard's files, in the study.")
    ] = False,
    optuna: Annotated[
        str | None, typer.Option(metavar="URL", help="Copy the study to this Optuna storage.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Its name in that storage. The folder's by default.")
    ] = None,
) -> None:
    """Write a .keras model, TensorBoard logs or an Optuna study."""
    if name is not None and optuna is None:
        raise InputError("--name names the copy in an Optuna storage. Add --optuna URL.")
    if tensorboard:
        _export_tensorboard(study)
    if optuna is not None:
        _export_optuna(study, optuna, name)
    names_a_model = trial is not None or out is not None or epoch != "best"
    if names_a_model or not (tensorboard or optuna is not None):
        models.export(study, trial, epoch, out)


def report(
    study: StudyArgument,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The file to write. report.html in the study by default."),
    ] = None,
    show: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Write one HTML page that shows the whole study."""
    from sweep.results.study import load
    from sweep.store.paths import display_path
    from sweep.views.report import write_report
    from sweep.views.text import one_line

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError("A report's file must end in .html, as in --out report.html.")
    found = load(study)
    path = (out or found.paths.report).absolute()
    with _writing(path):
        write_report(found, path)
    print(f"Wrote {one_line(display_path(path))}")
    if show:
        _open_browser(path.as_uri())


def dashboard(
    study: StudyArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8080,
) -> None:
    """Serve optuna-dashboard on this machine, from a copy of the study."""
    from sweep.results.study import load
    from sweep.views.dashboard import HOST, create_server

    with create_server(load(study), port) as server, suppress(KeyboardInterrupt):
        address = f"http://{HOST}:{server.server_port}/dashboard/studies/0"
        print(f"Serving {address} until Ctrl-C.", flush=True)
        if sys.stdout.isatty():
            _open_browser(address)
        server.serve_forever()


def _export_tensorboard(source: Path) -> None:
    import shlex

    from sweep.results.study import load
    from sweep.store.paths import display_path
    from sweep.views.tensorboard import EventWriter
    from sweep.views.text import one_line
    from sweep.wording import counted

    study = load(source)
    if study.live and study.state.spec.tensorboard:
        done = "The run is writing TensorBoard's files already"
    else:
        with _writing(study.paths.tensorboard):
            done = f"Wrote {counted(EventWriter(study.state, study.paths).finish(), 'trial')}"
    folder = one_line(shlex.quote(display_path(study.paths.tensorboard)))
    print(f"{done}. To look: tensorboard --logdir {folder}")


def _export_optuna(source: Path, url: str, name: str | None) -> None:
    from sweep.results.study import load
    from sweep.results.to_optuna import to_optuna
    from sweep.store.provenance import redact
    from sweep.views.text import one_line
    from sweep.wording import counted

    study = load(source)
    name = name or study.dir.name
    to_optuna(study.state, name, url)
    print(one_line(f"Copied {counted(len(study), 'trial')} to {redact(url)} as {name}"))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SweepError(f"Cannot write {path}: {error.strerror}.") from None


def _open_browser(address: str) -> None:
    import webbrowser

    # With no screen, Python would start a text browser in this terminal.
    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        webbrowser.open(address)


COMMANDS = [export, report, dashboard]

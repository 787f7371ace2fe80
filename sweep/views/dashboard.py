"""optuna-dashboard on this machine only, over a copy that follows the study."""

import threading
import time
from collections.abc import Iterable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from optuna.storages import InMemoryStorage

from sweep.errors import InputError, SweepError
from sweep.extras import how_to_install
from sweep.integrations.optuna import to_optuna
from sweep.results.study import Study, load

try:
    from optuna_dashboard import wsgi
except ModuleNotFoundError:
    cure = how_to_install("dashboard")
    raise SweepError(f"The dashboard needs the package optuna-dashboard. {cure}") from None

HOST = "127.0.0.1"
_FRESH_SECONDS = 2.0


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Handler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """The page polls, and a line for each request would bury the address."""


class _Dashboard:
    def __init__(self, study: Study) -> None:
        self._lock = threading.Lock()
        self._copy(study)
        self._stale_at = time.monotonic() + _FRESH_SECONDS

    def __call__(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        with self._lock:
            if time.monotonic() > self._stale_at:
                self._refresh()
        return self._app(environ, start_response)

    def _refresh(self) -> None:
        began = time.monotonic()
        study = load(self._study.dir)
        if (study.state.events, study.live) != (self._study.state.events, self._study.live):
            self._copy(study)
        # A large study is copied less often, so that pages are served most of the time.
        self._stale_at = time.monotonic() + max(_FRESH_SECONDS, 10 * (time.monotonic() - began))

    def _copy(self, study: Study) -> None:
        storage = InMemoryStorage()
        to_optuna(study.state, study.dir.name, storage)
        self._study, self._app = study, wsgi(storage)


def create_server(study: Study, port: int) -> WSGIServer:
    """A server of the study's dashboard, bound to `port` on loopback. Port 0 is any free one."""
    dashboard = _Dashboard(study)
    try:
        return make_server(HOST, port, dashboard, _Server, _Handler)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Give another --port, or 0 for any."
        ) from None

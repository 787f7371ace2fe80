"""Acts on the requests of `sweep add` and `sweep stop`."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress

from sweep.errors import InputError
from sweep.results.steering import check_addition, describe
from sweep.search.planner import Planner
from sweep.spec.space import Params
from sweep.store.journal import Journal
from sweep.store.lock import holder_of
from sweep.store.paths import StudyPaths
from sweep.store.requests import waiting_requests

_POLL_SECONDS = 0.2


class Steering:
    """Passes requests on to `planner`. One to end the run is added to `signals`, as Ctrl-C is."""

    def __init__(
        self,
        journal: Journal,
        paths: StudyPaths,
        planner: Planner,
        signals: list[int],
        say: Callable[[str], None],
    ) -> None:
        self._journal, self._state, self._paths = journal, journal.state, paths
        self._planner, self._signals, self._say = planner, signals, say
        self._taken: set[str] = set()
        self._to_remove: list[str] = []
        self._due_at = 0.0

    def take(self, at_once: bool = False) -> bool:
        """Acts on new requests, if it is time to look. Says whether there were any."""
        if time.monotonic() < self._due_at and not at_once:
            return False
        self._due_at = time.monotonic() + _POLL_SECONDS
        new = {k: v for k, v in waiting_requests(self._paths).items() if k not in self._taken}
        for name, request in new.items():
            if "add" in request and name not in self._state.added:
                self._add(request["add"], name)
            elif "stop" in request:
                self._stop(request["stop"])
            elif "halt" in request and request["halt"] == holder_of(self._paths):
                self._say("Stopping, as `sweep stop` asked.")
                self._signals.append(signal.SIGINT)
            self._taken.add(name)
            self._to_remove.append(name)
        return bool(new)

    def remove_taken(self) -> None:
        """Removes the files of the requests that were acted on, once the disk has the outcome."""
        if self._to_remove:
            self._journal.sync()
        while self._to_remove:
            with suppress(OSError):  # another user's file does no harm by staying
                (self._paths.requests / self._to_remove.pop()).unlink()

    def _add(self, values: Params, request: str) -> None:
        try:
            values = check_addition(self._state.spec, values)  # the file may have changed since
        except InputError as error:
            return self._say(f"Warning: {describe(values)} was not added. {error}")
        if trial := self._planner.add(values, request):
            self._say(f"Added {describe(values)} as trial {trial.number}.")
        else:
            self._say(f"{describe(values)} was not added, since the study has it already.")

    def _stop(self, number: int) -> None:
        trials = self._state.trials
        if number < len(trials) and not trials[number].has_ended:
            self._planner.stop(trials[number])
            self._say(f"Stopped trial {number}.")
        elif not (number < len(trials) and trials[number].is_stopped):
            self._say(f"Trial {number} was not stopped, since it had ended.")

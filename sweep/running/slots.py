"""Slots: long-lived joblib (loky) processes, one executor each, so a crash costs only its own."""

import itertools
import selectors
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Protocol

from sweep.running.forkserver import Context, ForkServer
from sweep.running.resources import Resources
from sweep.trainers.base import Setup
from sweep.trainers.lifeline import kill_tree


class Died(NamedTuple):
    """A slot's last message. `is_crash` is false when its trials are not to blame."""

    cause: str
    is_crash: bool = True


class Pool(Protocol):
    """Slots come and go. Each has a number never used before, and says Ready when it can work."""

    def poll(self, timeout: float) -> list[tuple[int, Any]]:
        """The messages that have come, each with its slot, in order."""

    def send(self, slot: int, message: Any) -> None:
        """Never raises: a slot that is gone says Died through `poll`."""

    def replace(self, slot: int) -> None:
        """Ends a slot and all that it started. Nothing more is heard from it."""

    def close(self) -> None: ...


class LocalSlot:
    def __init__(self, server: ForkServer, setup: Setup, variables: dict[str, str]) -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        self._context = Context(server)
        self._serving: Future[None] | None = None
        self._launch_error: BaseException | None = None
        # The fork waits for the server's imports, which the coordinator must not.
        self._launcher = threading.Thread(
            target=self._launch, args=(setup, theirs, lifeline, variables), daemon=True
        )
        self._launcher.start()

    @property
    def has_ended(self) -> bool:
        return self._launch_error is not None or bool(self._serving and self._serving.done())

    def cause_of_death(self) -> str:
        self._launcher.join(1)
        if self._serving is None or self._context.process is None:
            return f"could not be started ({self._launch_error!r})"
        with suppress(TimeoutError):
            self._serving.exception(1)
        code = self._context.process.exitcode
        if code is None or code >= 0:
            return f"exited with status {code}"
        hint = ", as when memory runs out" if -code == signal.SIGKILL else ""
        return f"died of {signal.strsignal(-code)} (signal {-code}{hint})"

    def kill(self) -> None:
        process = self._context.process
        if self._serving and not self._serving.done() and process and process.pid:
            kill_tree(process.pid)
        self._lifeline.close()
        self.connection.close()

    def _launch(
        self, setup: Setup, theirs: Connection, lifeline: Connection, variables: dict[str, str]
    ) -> None:
        try:
            from joblib.externals.loky import ProcessPoolExecutor

            from sweep.running import worker

            self._executor = ProcessPoolExecutor(
                1,
                context=self._context,
                initializer=worker.initialize,
                initargs=(theirs, lifeline, variables),
            )
            self._serving = self._executor.submit(worker.serve, setup)
        except Exception as error:
            self._launch_error = error
        finally:
            theirs.close()
            lifeline.close()


class LocalPool:
    def __init__(self, setup: Setup, resources: Resources, size: int) -> None:
        self._setup, self._resources = setup, resources
        self._server = ForkServer(setup, resources.shared_variables())
        self._selector = selectors.DefaultSelector()
        self._slots: dict[int, tuple[int, LocalSlot]] = {}
        self._numbers = itertools.count()
        for seat in range(size):
            self._start(seat)

    def poll(self, timeout: float) -> list[tuple[int, Any]]:
        ready = {key.data for key, _ in self._selector.select(timeout)}
        # A dead worker's children can hold its connection open, so ask loky too.
        ready.update(number for number, (_, slot) in self._slots.items() if slot.has_ended)
        return [(number, message) for number in ready for message in self._drain(number)]

    def send(self, slot: int, message: Any) -> None:
        if slot in self._slots:
            with suppress(OSError):
                self._slots[slot][1].connection.send(message)

    def replace(self, slot: int) -> None:
        if slot in self._slots:
            seat, old = self._slots.pop(slot)
            self._selector.unregister(old.connection)
            old.kill()
            self._start(seat)

    def close(self) -> None:
        for _, slot in self._slots.values():
            slot.kill()
        self._selector.close()
        self._server.close()

    def _start(self, seat: int) -> None:
        if not self._server.is_alive:
            self._server.close()
            self._server = ForkServer(self._setup, self._resources.shared_variables())
        slot = LocalSlot(self._server, self._setup, self._resources.worker_variables(seat))
        number = next(self._numbers)
        self._slots[number] = (seat, slot)
        self._selector.register(slot.connection, selectors.EVENT_READ, number)

    def _drain(self, number: int) -> Iterator[Any]:
        slot = self._slots[number][1]
        ended = slot.has_ended
        try:
            # One message from a live slot, so that a talkative one cannot starve the rest.
            if not ended:
                yield slot.connection.recv()
                return
            while slot.connection.poll():
                yield slot.connection.recv()
        except (EOFError, OSError):
            pass
        yield Died(slot.cause_of_death())
        self.replace(number)

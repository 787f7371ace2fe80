"""One relay, as the hub sees it. Used only on the Dask client's event loop."""

import asyncio
import math
import operator
import pickle
import time
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Client, KilledWorker

from sweep.pools.dask import relay
from sweep.pools.dask.lease import KILLING_SECONDS, is_marked_over
from sweep.pools.dask.messages import (
    Batch,
    Beat,
    Dismiss,
    Invitation,
    Offer,
    label,
    opened_queue,
)
from sweep.pools.dask.shares import Seats

_RENEWALS = 6  # in the time that one lease lasts
_RESULT_SECONDS = 5.0


class Remote:
    def __init__(self, client: Client, address: str, invitation: Invitation) -> None:
        self.address, self.name = address, invitation.name
        self.label = address  # for messages
        self.offer: Offer | None = None
        self.seats: Seats | None = None
        self.numbers: dict[int, int] = {}  # the run's number for each of the relay's slots
        self.dismissal: str | None = None  # why it is no longer used
        self.invited_at = self.heard_at = time.monotonic()
        self._client, self._invitation, self._renewed_at = client, invitation, -math.inf
        self._outbox: Batch = []
        self._has_mail = asyncio.Event()
        self._posting = asyncio.ensure_future(self._post())
        # The scheduler unpickles whatever is submitted, and need not have sweep installed.
        submit = partial(client.submit, workers=[address], allow_other_workers=False)
        pickled = pickle.dumps(partial(relay.serve, invitation))
        loaded = submit(pickle.loads, pickled, key=f"load-{self.name}")
        self.task = submit(operator.call, loaded, key=self.name)

    @property
    def silence(self) -> float:
        return time.monotonic() - self.heard_at

    @property
    def is_in_use(self) -> bool:
        return self.offer is not None and self.dismissal is None

    async def unfitness(self) -> str | None:
        """Why a relay that has ended could not take part, if that is what happened."""
        if self.task.cancelled():
            return None
        try:
            differences = await asyncio.wait_for(self.task, _RESULT_SECONDS)
        except (KilledWorker, TimeoutError, asyncio.CancelledError):
            # Dask raises CancelledError for a lost result too. Only our own cancelling goes on up.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return None
        except Exception as error:
            differences = [f"cannot run sweep ({type(error).__name__}: {error})"]
        if not differences:
            return None
        known = (await self._client.scheduler.identity())["workers"].get(self.address, {})
        return f"{label(known.get('name'), self.address)} {'; '.join(differences)}"

    def has_stopped(self) -> bool:
        """Whether its slots are certain to have ended, given that it was dismissed."""
        folder = self._invitation.expected.folder / self.name
        has_lapsed = self.silence > self._invitation.patience + KILLING_SECONDS
        return self.seats is None or has_lapsed or is_marked_over(folder)

    def send(self, slot: int | None, message: Any) -> None:
        self._outbox.append((slot, message))
        self._has_mail.set()

    def renew(self, beat: Beat) -> None:
        is_due = beat.clock - self._renewed_at >= self._invitation.patience / _RENEWALS
        if is_due and not self.dismissal:
            self._renewed_at = beat.clock
            self.send(None, beat)

    def dismiss(self, dismissal: str) -> None:
        self.dismissal = dismissal
        self.send(None, Dismiss())

    def forget(self) -> None:
        self._posting.cancel()
        self.task.release()

    async def _post(self) -> None:
        # If this fails the lease lapses, and the relay counts as lost.
        with suppress(Exception):
            async with opened_queue(self.name, self._client) as queue:
                while await self._has_mail.wait():
                    self._has_mail.clear()
                    batch, self._outbox = self._outbox, []
                    await queue.put(pickle.dumps(batch))

"""One relay, as the hub sees it. Used only on the Dask client's event loop."""

import asyncio
import math
import operator
import pickle
import time
from contextlib import suppress
from functools import partial

from distributed import Client, KilledWorker

from sweep.internals.dask import opened_queue
from sweep.pools.dask import relay
from sweep.pools.dask.lease import KILLING_SECONDS, is_marked_over
from sweep.pools.dask.messages import Beat, Dismiss, Invitation, Offer, ToRelay
from sweep.pools.dask.shares import Share

_RENEWALS = 6  # in the time that one lease lasts
_RESULT_SECONDS = 5.0


class Remote:
    """Starts a relay on the Dask worker `name` at `address`, and keeps what is known of it."""

    def __init__(self, client: Client, address: str, name: str, invitation: Invitation) -> None:
        self.address, self.name = address, invitation.name
        self.label = address if name == address else f"{name} at {address}"  # for messages
        self.offer: Offer | None = None
        self.share: Share | None = None
        self.numbers: dict[int, int] = {}  # the run's number for each of the relay's workers
        self.dismissal: str | None = None  # why it is no longer used
        self.heard_at = time.monotonic()  # at first, when it was invited
        self._client, self._invitation, self._renewed_at = client, invitation, -math.inf
        self._outbox: asyncio.Queue[ToRelay] = asyncio.Queue()
        self._posting = asyncio.ensure_future(self._post())
        # The scheduler unpickles whatever is submitted, and need not have sweep installed.
        pickled = pickle.dumps(partial(relay.serve, invitation))
        loaded = client.submit(pickle.loads, pickled, key=f"load-{self.name}", workers=[address])
        self.task = client.submit(operator.call, loaded, key=self.name, workers=[address])

    @property
    def silence(self) -> float:
        return time.monotonic() - self.heard_at

    async def faults(self) -> list[str]:
        """Why a relay that has returned or failed could not take part, if that is what happened."""
        try:
            return await asyncio.wait_for(self.task, _RESULT_SECONDS)
        except (KilledWorker, TimeoutError, asyncio.CancelledError):
            # Dask raises CancelledError for a lost result too. Only our own cancelling goes on up.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return []
        except Exception as error:
            return [f"cannot run sweep ({type(error).__name__}: {error})"]

    def has_stopped(self) -> bool:
        """Whether the workers of a dismissed relay are certain to have ended."""
        folder = self._invitation.expected.folder / self.name
        has_lapsed = self.silence > self._invitation.patience + KILLING_SECONDS
        return self.share is None or has_lapsed or is_marked_over(folder)

    def send(self, message: ToRelay) -> None:
        """Sends the relay a message, in order and without waiting."""
        self._outbox.put_nowait(message)

    def renew(self, beat: Beat) -> None:
        """Renews the relay's lease, if that is due, by sending its `beat` back."""
        is_due = beat.clock - self._renewed_at >= self._invitation.patience / _RENEWALS
        if is_due and not self.dismissal:
            self._renewed_at = beat.clock
            self.send(beat)

    def dismiss(self, dismissal: str) -> None:
        """Tells the relay to end. `dismissal` says why, as the rest of a sentence about it."""
        self.dismissal = dismissal
        self.send(Dismiss())

    def forget(self) -> None:
        """Frees the relay's queue and task on the scheduler."""
        self._posting.cancel()
        self.task.release()

    async def _post(self) -> None:
        # If this fails the lease lapses, and the relay counts as lost.
        with suppress(Exception):
            async with opened_queue(self.name, self._client) as queue:
                while True:
                    batch = [await self._outbox.get()]
                    batch += [self._outbox.get_nowait() for _ in range(self._outbox.qsize())]
                    await queue.put(pickle.dumps(batch))

"""Reaching Dask's scheduler, and noticing when it is lost."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from distributed import Client, Security

from sweep.errors import SweepError

_CONNECTING_SECONDS = 10
_WAIT_SECONDS = 0.2
T = TypeVar("T")


@asynccontextmanager
async def connected(address: str, security: Security | None = None) -> AsyncIterator[Client]:
    """An asynchronous client of the scheduler at `address`. Raises SweepError if there is none."""
    client = None
    try:
        try:
            client = Client(
                address,
                security=security,
                asynchronous=True,
                set_as_default=False,
                timeout=_CONNECTING_SECONDS,
                name="sweep",
            )
            async with asyncio.timeout(_CONNECTING_SECONDS + 1):
                await client
        except Exception as error:
            cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
            raise SweepError(
                f"Cannot reach a Dask scheduler at {address}: {cause.rstrip('.')}. Check the "
                "address, that `dask scheduler` is running there, and Dask's TLS settings."
            ) from None
        yield client
    finally:
        if client is not None:
            with suppress(Exception):
                await asyncio.wait_for(client.close(), 1)
            client.status = "closed"  # or it tries again when collected, with no loop to run on


async def ask_scheduler(client: Client, question: Callable[[], Awaitable[T]], patience: float) -> T:
    """The answer to a `question` for the scheduler. Raises SweepError after `patience` seconds."""
    scheduler = f"scheduler {client.scheduler.address}" if client.scheduler else "scheduler"
    if client.status == "running":
        asking = asyncio.ensure_future(question())
        try:
            # In short waits, so that time spent suspended counts as only one of them.
            for _ in range(round(patience / _WAIT_SECONDS)):
                await asyncio.wait([asking], timeout=_WAIT_SECONDS)
                if asking.done() or client.status != "running":
                    break
            if asking.done() and not (asking.cancelled() or asking.exception()):
                return asking.result()
        finally:
            asking.cancel()
    raise SweepError(
        f"Lost the Dask {scheduler}. Every checkpoint is kept: when the cluster is back, run the "
        "same command again."
    )

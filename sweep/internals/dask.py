"""The private names of Dask's `distributed`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from distributed import Client, Queue, Worker


@asynccontextmanager
async def opened_queue(name: str, client: Client) -> AsyncIterator[Queue]:
    """Opens a Dask queue on `client`'s event loop. The scheduler frees it once all have left it."""
    queue = Queue(name, client)
    await queue._started  # awaiting the queue itself opens it twice, and so it is never freed
    try:
        yield queue
    finally:
        queue.close()


def is_task_wanted(dask_worker: Worker, key: str) -> bool:
    """Whether a running task should go on. Dask does not tell one that it was cancelled."""
    task = dask_worker.state.tasks.get(key)
    return (
        task is not None
        and task.state != "cancelled"
        and dask_worker.status.name in ("running", "paused")
        and dask_worker.loop.asyncio_loop.is_running()  # type: ignore[attr-defined]
    )

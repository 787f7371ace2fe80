"""The private names of Dask still do their jobs."""

import asyncio
import threading

import pytest

distributed = pytest.importorskip("distributed")
from sweep.internals.dask import is_task_wanted, opened_queue  # noqa: E402

FINISH = threading.Event()


def wait_to_finish():
    FINISH.wait(30)


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


def on_a_cluster(check):
    async def run():
        options = {"processes": False, "host": "127.0.0.1", "protocol": "tcp"}
        options |= {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
        async with distributed.Client(n_workers=1, asynchronous=True, **options) as client:
            await check(client, client.cluster.scheduler, client.cluster.workers[0])

    asyncio.run(run())


def test_a_queue_is_ready_at_once_and_freed_afterwards():
    async def check(client, scheduler, _):
        queues = scheduler.extensions["queues"].queues
        async with opened_queue("mail", client) as queue:
            assert list(queues) == ["mail"]
            await queue.put(b"letter")
            assert await queue.get() == b"letter"
        await until(lambda: not queues)

    on_a_cluster(check)


def test_a_running_task_can_tell_that_it_was_cancelled():
    async def check(client, _, dask_worker):
        task = client.submit(wait_to_finish, key="task")
        try:
            await until(lambda: dask_worker.active_threads)
            assert is_task_wanted(dask_worker, "task")
            task.release()
            await until(lambda: not is_task_wanted(dask_worker, "task"))
            assert dask_worker.active_threads
        finally:
            FINISH.set()

    on_a_cluster(check)

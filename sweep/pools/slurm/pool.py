"""The Pool for many Slurm jobs: a Dask scheduler in this process, and jobs that join it."""

import asyncio
import math
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from asyncio import TaskGroup
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
from distributed import Scheduler, Security

from sweep.errors import InputError, SweepError
from sweep.pools.base import Demand, Messages, Workload
from sweep.pools.dask.connection import connected
from sweep.pools.dask.hub import TICK_SECONDS, nowhere_to_train
from sweep.pools.dask.pool import ClusterPool
from sweep.pools.dask.shares import Limits
from sweep.pools.slurm import commands
from sweep.pools.slurm.jobs import plan_jobs
from sweep.pools.slurm.options import KEY
from sweep.store.files import log_tail
from sweep.store.paths import display_path
from sweep.wording import counted
from sweep.worker.setup import Setup

_ASKING_SECONDS = (2.0, 30.0)  # Slurm's controller is shared, so ask it ever less often
_RETRY_SECONDS = 60.0
_LEAVING_SECONDS = 3.0


class SlurmPool(ClusterPool):
    """Keeps enough jobs in Slurm's queue for the `trials` that are left, and no more."""

    def __init__(self, setup: Setup, trials: int, say: Callable[[str], None]) -> None:
        self._plan = plan = plan_jobs(setup.spec)
        self._logs = _resolve(setup, plan.options.log_directory, setup.paths.root / "slurm")
        self._planned_workers = min(plan.workers, trials)
        self._wanted = self._most = math.ceil(self._planned_workers / plan.each)  # jobs
        self._jobs: dict[str, commands.Job] = {}  # by the name of its Dask worker
        self._joined: dict[str, str] = {}  # the address of each job's Dask worker
        self._demand = Demand()  # the coordinator's latest answer, for the event loop's thread
        self._idle_since: dict[int, float] = {}
        self._submitted = self._accepted = 0  # jobs, ever
        self._failed_starts = 0  # jobs in a row that ended without joining, or were unfit
        self._submit_at = self._asked_at = self._asking_seconds = 0.0
        super().__init__(setup, Limits(trials, plan.workers, plan.each), say)

    @property
    def size(self) -> int:
        """Queued jobs count, so that the first to start does not take every trial."""
        return self._planned_workers

    def poll(self, timeout: float, workload: Workload) -> Messages:
        self._demand = workload.demand()
        return super().poll(timeout, workload)

    async def _serve(self) -> None:
        if not shutil.which("sbatch"):
            raise InputError("sbatch is not on the PATH. Run this where you submit jobs.", KEY)
        security = Security.temporary()
        self._scheduler = await self._start_scheduler(security)
        try:
            async with connected(self._scheduler.address, security) as client, TaskGroup() as group:
                group.create_task(self._hub.watch(client, is_replenished=True))
                group.create_task(self._keep_jobs_queued(security))
        finally:
            with suppress(Exception):
                await asyncio.wait_for(self._scheduler.close(), 1)

    async def _start_scheduler(self, security: Security) -> Scheduler:
        options = self._plan.scheduler.model_dump()
        options.update(security=security, dashboard_address="127.0.0.1:0")
        try:
            with dask.config.set({"distributed.scheduler.http.routes": []}):
                # A job that is silent for `worker_ttl` is cancelled and replaced.
                scheduler = Scheduler(worker_ttl=2 * self._patience, **options)
            scheduler.http_server.stop()  # Dask opens it even without a dashboard
            return await scheduler
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            cause = error.__cause__ or error
            raise InputError(f"the Dask scheduler cannot start: {cause}", KEY) from None

    async def _keep_jobs_queued(self, security: Security) -> None:
        """Runs until it is cancelled, and then cancels the jobs."""
        self._logs.mkdir(parents=True, exist_ok=True)
        jobs = counted(self._most, "Slurm job")
        self._hub.news.put(f"Submitting {jobs}, with logs in {display_path(self._logs)}")
        canceller = commands.start_canceller()
        submitting: asyncio.Future[None] | None = None
        try:
            with self._credentials(security) as arguments:
                while True:
                    await self._review()
                    await self._resize()
                    while len(self._jobs) < self._wanted and time.monotonic() >= self._submit_at:
                        submitting = asyncio.ensure_future(self._submit(arguments, canceller))
                        await asyncio.shield(submitting)  # a job must not exist unknown to us
                    await asyncio.sleep(TICK_SECONDS)
        finally:
            if submitting:
                await asyncio.gather(submitting, return_exceptions=True)
            await asyncio.to_thread(canceller.communicate)
            deadline = time.monotonic() + _LEAVING_SECONDS
            while time.monotonic() < deadline and await commands.queued(self._jobs):
                await asyncio.sleep(TICK_SECONDS)

    @contextmanager
    def _credentials(self, security: Security) -> Iterator[list[str]]:
        """Puts the key where only this user's jobs can read it, and gives their arguments."""
        folder = _resolve(self._setup, self._plan.options.shared_temp_directory, self._folder)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as private:
            key = Path(private, "key")
            key.touch(0o600)
            tls = security.get_tls_config_for_role("worker")
            key.write_text(tls["key"] + tls["cert"])  # the certificate is its own authority
            files = [f"--tls-{use} {shlex.quote(str(key))}" for use in ("ca-file", "cert", "key")]
            yield ["--protocol tls", *files, "--no-dashboard", "--dashboard-address 127.0.0.1:0"]

    async def _submit(self, arguments: list[str], canceller: subprocess.Popen[bytes]) -> None:
        name = f"job-{self._submitted}"
        address = self._scheduler.contact_address or self._scheduler.address
        script = self._plan.script(address, [*arguments, "--name", name])
        try:
            job = await commands.submit(script, self._logs)
        except commands.RefusedJobError as complaint:
            if not self._submitted:
                raise InputError(f"Slurm refuses the job: {complaint}", KEY) from None
            self._hub.news.put(f"Warning: Slurm refuses another job for now: {complaint}")
            self._submit_at = time.monotonic() + _RETRY_SECONDS
            return
        assert canceller.stdin
        canceller.stdin.write(f"{job.id} {job.cluster}\n".encode())
        self._jobs[name], self._submitted = job, self._submitted + 1
        self._asked_at, self._asking_seconds = time.monotonic(), _ASKING_SECONDS[0]
        if self._submitted == 1:
            await self._check_room_for_a_team(job)

    async def _check_room_for_a_team(self, job: commands.Job) -> None:
        """Slurm accepts each job by itself, even if a trial's could never run together."""
        jobs, options = math.ceil(self._setup.spec.nodes / self._plan.each), self._plan.options
        needed = jobs * (options.job_cpu or options.cores)
        if jobs > 1 and needed > (cores := await commands.total_cores(job.cluster) or needed):
            cause = f"a trial needs {jobs} jobs at once, with {needed} cores, but Slurm has {cores}"
            raise InputError(f"{cause}. Lower this, or `cores`.", ("nodes",))

    async def _resize(self) -> None:
        """Cancels the jobs that have long had nothing to train, and wants more when trials wait."""
        (idle, busy, waiting), now = self._demand, time.monotonic()
        self._idle_since = {worker: self._idle_since.get(worker, now) for worker in idle}
        spare = {worker for worker in idle if now - self._idle_since[worker] > 2 * self._patience}
        if spare and busy:
            self._hub.release(spare)
            kept = {name for name, at in self._joined.items() if at not in self._hub.left_out}
            self._wanted = max(len(kept & self._jobs.keys()), 1)
            for name in self._jobs.keys() - kept:
                await commands.cancel(self._jobs.pop(name))
        elif waiting:
            needed = math.ceil((busy + waiting) / self._plan.each)
            self._wanted = max(self._wanted, min(needed, self._most))

    async def _review(self) -> None:
        workers = self._scheduler.workers.values()
        before, self._joined = self._joined, {str(w.name): w.address for w in workers}
        if self._hub.accepted > self._accepted:
            self._accepted, self._failed_starts = self._hub.accepted, 0
        for name in (before.keys() - self._joined.keys()) & self._jobs.keys():
            await commands.cancel(self._jobs.pop(name))  # it may be frozen, or about to be requeued
        for name in self._joined.keys() & self._jobs.keys():
            if fault := self._hub.left_out.get(self._joined[name]):
                await commands.cancel(self._jobs.pop(name))
                if self._count_failed_start():
                    raise nowhere_to_train(fault)
        absent = {name: job for name, job in self._jobs.items() if name not in self._joined}
        if not absent or time.monotonic() < self._asked_at + self._asking_seconds:
            return
        self._asked_at = time.monotonic()
        self._asking_seconds = min(self._asking_seconds * 1.2, _ASKING_SECONDS[1])
        for name in absent.keys() - await commands.queued(absent):
            log = self._logs / f"{self._jobs.pop(name).id}.log"
            if self._count_failed_start():
                raise SweepError(
                    f"{self._failed_starts} Slurm jobs in a row ended before they reached the "
                    f"scheduler at {self._scheduler.address}. If nodes cannot reach that address, "
                    f"set `interface`. The end of {log}:\n\n{log_tail(log) or '(nothing)'}"
                )

    def _count_failed_start(self) -> bool:
        """True when it is time to give up. While other jobs train, it only slows submission."""
        self._failed_starts += 1
        if self._failed_starts <= self._wanted + 1:
            return False
        self._submit_at = time.monotonic() + _RETRY_SECONDS
        return not self._joined.keys() & self._jobs.keys()


def _resolve(setup: Setup, folder: str, default: Path) -> Path:
    return setup.base / Path(os.path.expandvars(folder)).expanduser() if folder else default

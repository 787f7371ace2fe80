"""A Dask scheduler in this process, and the Slurm jobs that are its workers."""

import asyncio
import itertools
import math
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import dask
from distributed import Scheduler, Security

from sweep.errors import InputError, SweepError
from sweep.pools.dask.hub import Hub, nowhere_to_train
from sweep.pools.slurm import commands
from sweep.pools.slurm.jobqueue import SLURMJob
from sweep.pools.slurm.jobs import KEY, Jobs
from sweep.store.files import log_tail
from sweep.store.paths import display_path
from sweep.wording import counted
from sweep.worker.setup import Setup

_TICK_SECONDS = 0.2
_ASKING_SECONDS = (2.0, 30.0)  # Slurm's controller is shared, so ask it ever less often
_RETRY_SECONDS = 60.0
_LEAVING_SECONDS = 3.0
_NO_WEB_PAGES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"


class Fleet:
    def __init__(self, setup: Setup, jobs: Jobs, folder: Path, hub: Hub) -> None:
        self._plan, self._hub = jobs, hub
        self._logs = _resolve(setup.base, jobs.log_directory) or setup.paths.root / "slurm"
        self._key_folder = _resolve(setup.base, jobs.key_directory) or folder
        self._jobs: dict[str, commands.Job] = {}
        self._joined: set[str] = set()
        self._accepted: set[str] = set()  # jobs that have passed the hub's checks
        self._wanted = self._most = 0  # jobs
        self._assignments = 0  # made by the time that jobs were last released
        self._numbers = itertools.count()
        self._failed_starts = 0  # jobs in a row that ended without joining, or were unfit
        self._submit_at = self._ask_at = self._asking_seconds = 0.0
        self._has_submitted = False
        self.security = Security.temporary()

    @asynccontextmanager
    async def scheduler(self, patience: float) -> AsyncIterator[str]:
        """Runs the scheduler, and gives its address."""
        if not shutil.which("sbatch"):
            raise InputError("sbatch is not on the PATH. Run this where you submit jobs.", KEY)
        try:
            with dask.config.set({"distributed.scheduler.http.routes": []}):
                self._scheduler = Scheduler(
                    protocol="tls",
                    security=self.security,
                    dashboard=False,
                    dashboard_address="127.0.0.1:0",
                    worker_ttl=2 * patience,  # then a frozen job is cancelled and replaced
                    **{"port": 0, **self._plan.scheduler_options},
                )
            self._scheduler.http_server.stop()  # Dask opens it even without a dashboard
            await self._scheduler
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            cause = error.__cause__ or error
            raise InputError(f"the Dask scheduler cannot start: {cause}", KEY) from None
        try:
            yield self._scheduler.address
        finally:
            with suppress(Exception):
                await asyncio.wait_for(self._scheduler.close(), 1)

    async def tend(self, trials: int, idle_seconds: float) -> None:
        """Keeps enough jobs in the queue until it is cancelled, then cancels them."""
        workers = min(self._plan.workers, trials)
        self._wanted = self._most = math.ceil(workers / self._plan.each)
        self._logs.mkdir(parents=True, exist_ok=True)
        jobs = counted(self._most, "Slurm job")
        self._hub.say(f"Submitting {jobs}, with logs in {display_path(self._logs)}")
        canceller = subprocess.Popen(
            ["/bin/sh", "-c", commands.CANCELLER],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        submitting: asyncio.Future[None] | None = None
        try:
            with self._credentials() as arguments:
                while True:
                    await self._review()
                    await self._resize(idle_seconds)
                    while len(self._jobs) < self._wanted and time.monotonic() >= self._submit_at:
                        submitting = asyncio.ensure_future(self._submit(arguments, canceller))
                        await asyncio.shield(submitting)  # a job must not exist unknown to us
                    await asyncio.sleep(_TICK_SECONDS)
        finally:
            if submitting:
                await asyncio.gather(submitting, return_exceptions=True)
            await asyncio.to_thread(canceller.communicate)
            deadline = time.monotonic() + _LEAVING_SECONDS
            while self._jobs and time.monotonic() < deadline:
                await asyncio.sleep(_TICK_SECONDS)
                for name in await self._ended():
                    del self._jobs[name]

    @contextmanager
    def _credentials(self) -> Iterator[list[str]]:
        """Puts the key where jobs can read it and other users cannot."""
        self._key_folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._key_folder) as private:
            arguments = ["--protocol", "tls"]
            for name, text in self.security.get_tls_config_for_role("worker").items():
                if name != "ciphers":
                    path = Path(private, name)
                    path.touch(0o600)
                    path.write_text(text)
                    arguments += [f"--tls-{name.replace('_', '-')}", shlex.quote(str(path))]
            yield [*arguments, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    async def _submit(self, arguments: list[str], canceller: subprocess.Popen[bytes]) -> None:
        options = dict(self._plan.options)
        options["worker_extra_args"] = [*options.get("worker_extra_args", []), *arguments]
        options["job_script_prologue"] = [*options.get("job_script_prologue", []), _NO_WEB_PAGES]
        name = f"job-{next(self._numbers)}"
        address = self._scheduler.contact_address or self._scheduler.address
        try:
            job = await commands.submit(SLURMJob(address, name, **options).job_script(), self._logs)
        except commands.RefusedJobError as complaint:
            if not self._has_submitted:
                raise InputError(f"Slurm refuses the job: {complaint}", KEY) from None
            self._hub.say(f"Warning: Slurm refuses another job for now: {complaint}")
            self._submit_at = time.monotonic() + _RETRY_SECONDS
            return
        assert canceller.stdin
        canceller.stdin.write(job.for_canceller())
        self._jobs[name], self._has_submitted = job, True
        self._asking_seconds = _ASKING_SECONDS[0]
        self._ask_at = time.monotonic() + self._asking_seconds

    def _addresses(self) -> dict[str, str]:
        """Of the jobs that have joined."""
        workers = self._scheduler.workers.values()
        return {str(w.name): w.address for w in workers if str(w.name) in self._jobs}

    async def _resize(self, idle_seconds: float) -> None:
        demand = self._hub.demand
        if spare := demand.spare(idle_seconds):
            released, addresses = self._hub.release(spare), self._addresses()
            unwanted = [n for n in self._jobs if n not in addresses or addresses[n] in released]
            self._wanted = max(len(self._jobs) - len(unwanted), 1)
            self._assignments = demand.assignments
            for name in unwanted:
                await commands.cancel(self._jobs.pop(name))
        # Only a new assignment shows that the trials which were waiting can now be trained.
        elif not demand.idle_since and demand.assignments > self._assignments:
            needed = math.ceil((len(demand.busy) + demand.waiting) / self._plan.each)
            self._wanted = max(self._wanted, min(needed, self._most))

    async def _review(self) -> None:
        addresses, accepted = self._addresses(), self._hub.accepted()
        present = set(addresses)
        if new := {name for name in present if addresses[name] in accepted} - self._accepted:
            self._accepted |= new
            self._failed_starts = 0
        for name in (self._joined - present) & self._jobs.keys():
            await commands.cancel(self._jobs.pop(name))  # it may be frozen, or about to be requeued
        self._joined = present
        for name, address in addresses.items():
            if unfitness := self._hub.unfit.get(address):
                await commands.cancel(self._jobs.pop(name))
                if self._count_failed_start():
                    raise nowhere_to_train(unfitness)
        if self._jobs.keys() <= present or time.monotonic() < self._ask_at:
            return
        self._asking_seconds = min(self._asking_seconds * 1.2, _ASKING_SECONDS[1])
        self._ask_at = time.monotonic() + self._asking_seconds
        for name in await self._ended() - present:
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
        return not self._addresses()

    async def _ended(self) -> set[str]:
        ended = await commands.ended(list(self._jobs.values()))
        return {name for name, job in self._jobs.items() if job in ended}


def _resolve(base: Path, folder: str | None) -> Path | None:
    return base / Path(os.path.expandvars(str(folder))).expanduser() if folder else None

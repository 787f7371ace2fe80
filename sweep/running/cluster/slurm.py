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
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import dask
from distributed import Scheduler, Security

from sweep.errors import InputError, SweepError
from sweep.running.cluster.jobqueue import SLURMJob
from sweep.running.cluster.jobs import Jobs
from sweep.store.files import log_tail
from sweep.store.paths import display_path
from sweep.trainers.base import Setup

_KEY = ("cluster", "slurm")
_TICK_SECONDS = 0.2
_ASKING_SECONDS = (2.0, 30.0)  # Slurm's controller is shared, so ask it ever less often
_RETRY_SECONDS = 60.0
_LEAVING_SECONDS = 3.0
# Reads job ids until the coordinator closes the pipe or dies, however it dies.
_CANCELLER = "trap '' HUP INT TERM; jobs=$(cat); [ -z \"$jobs\" ] || scancel --quiet $jobs"
_NO_WEB_PAGES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"


class Fleet:
    def __init__(self, setup: Setup, jobs: Jobs, folder: Path, say: Callable[[str], None]) -> None:
        self._plan, self._say = jobs, say
        self._logs = _resolve(setup.base, jobs.log_directory) or setup.paths.root / "slurm"
        self._key_folder = _resolve(setup.base, jobs.key_directory) or folder
        self._jobs: dict[str, SLURMJob] = {}
        self._joined: set[str] = set()
        self._numbers = itertools.count()
        self._stillborn = 0  # jobs in a row that ended without joining
        self._submit_at = self._ask_at = self._asking_seconds = 0.0
        self._has_submitted = False
        self.security = Security.temporary()
        self.address = ""

    @asynccontextmanager
    async def scheduler(self, patience: float) -> AsyncIterator[None]:
        if not shutil.which("sbatch"):
            raise InputError("sbatch is not on the PATH. Run this where you submit jobs.", _KEY)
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
            raise InputError(f"the Dask scheduler cannot start: {cause}", _KEY) from None
        self.address = self._scheduler.address
        try:
            yield
        finally:
            with suppress(Exception):
                await asyncio.wait_for(self._scheduler.close(), 1)

    async def tend(self, trials: int) -> None:
        """Keeps enough jobs in the queue until it is cancelled, then cancels them."""
        workers = min(self._plan.workers, trials)
        wanted = math.ceil(workers / self._plan.each)
        self._logs.mkdir(parents=True, exist_ok=True)
        jobs = "1 Slurm job" if wanted == 1 else f"{wanted} Slurm jobs"
        self._say(f"Submitting {jobs}, with logs in {display_path(self._logs)}")
        canceller = subprocess.Popen(
            ["/bin/sh", "-c", _CANCELLER], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        submitting: asyncio.Future[None] | None = None
        try:
            with self._credentials() as arguments:
                while True:
                    await self._review(wanted)
                    while len(self._jobs) < wanted and time.monotonic() >= self._submit_at:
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
        job = SLURMJob(self._scheduler.contact_address or self.address, name, **options)
        log = f"{str(self._logs).replace('%', '%%')}/%j.log"
        job.submit_command = shlex.join(["sbatch", "--output", log, "--open-mode=append"])
        try:
            await job.start()
        except (RuntimeError, ValueError) as error:
            complaint = str(error).rpartition("stderr:")[2].strip()
            if not self._has_submitted:
                raise InputError(f"Slurm refuses the job: {complaint}", _KEY) from None
            self._say(f"Warning: Slurm refuses another job for now: {complaint}")
            self._submit_at = time.monotonic() + _RETRY_SECONDS
            return
        assert canceller.stdin
        canceller.stdin.write(f"{job.job_id}\n".encode())
        self._jobs[name], self._has_submitted = job, True
        self._asking_seconds = _ASKING_SECONDS[0]
        self._ask_at = time.monotonic() + self._asking_seconds

    async def _review(self, wanted: int) -> None:
        present = {str(worker.name) for worker in self._scheduler.workers.values()}
        for name in (self._joined - present) & self._jobs.keys():
            await self._jobs.pop(name).close()  # it may be frozen, or about to be requeued
        if present - self._joined:
            self._stillborn = 0
        self._joined = present
        if self._jobs.keys() <= present or time.monotonic() < self._ask_at:
            return
        self._asking_seconds = min(self._asking_seconds * 1.2, _ASKING_SECONDS[1])
        self._ask_at = time.monotonic() + self._asking_seconds
        for name in await self._ended() - present:
            log = self._logs / f"{self._jobs.pop(name).job_id}.log"
            self._stillborn += 1
            if self._stillborn > wanted + 1 and not present:
                raise SweepError(
                    f"{self._stillborn} Slurm jobs in a row ended before they reached the "
                    f"scheduler at {self.address}. If nodes cannot reach that address, set "
                    f"`interface`. The end of {log}:\n\n{log_tail(log) or '(nothing)'}"
                )

    async def _ended(self) -> set[str]:
        command = ["squeue", "--all", "--noheader", "--format=%A", f"--user={os.getuid()}"]
        # A user's defaults for squeue would hide jobs.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        done = await asyncio.to_thread(
            subprocess.run, command, env=environment, capture_output=True, text=True
        )
        queued = set(done.stdout.split())
        ended = {name for name, job in self._jobs.items() if job.job_id not in queued}
        return set() if done.returncode else ended


def _resolve(base: Path, folder: str | None) -> Path | None:
    return base / Path(os.path.expandvars(str(folder))).expanduser() if folder else None

"""Slurm's own commands: sbatch, squeue and scancel."""

import asyncio
import os
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

# Reads jobs until the coordinator closes the pipe or dies, however it dies, then cancels them all.
CANCELLER = """
trap '' HUP INT TERM
awk '{ ids[$2] = ids[$2] " " $1 } END { for (c in ids) print (c ? "--clusters=" c : "") ids[c] }' |
while read -r jobs; do scancel --quiet $jobs; done
"""


class RefusedJobError(Exception):
    """sbatch would not take a job. The message is its complaint."""


class Job(NamedTuple):
    id: str
    cluster: str  # as sbatch names it where `--clusters` chose one, or else ""

    def for_canceller(self) -> bytes:
        return f"{self.id} {self.cluster}\n".encode()


async def submit(script: str, logs: Path) -> Job:
    """Queues a job that runs `script` and writes to ID.log in the folder `logs`."""
    log = f"{str(logs).replace('%', '%%')}/%j.log"
    done = await _call(["sbatch", "--parsable", "--output", log, "--open-mode=append"], "", script)
    if done.returncode or not done.stdout.strip():
        raise RefusedJobError(done.stderr.strip())
    number, _, cluster = done.stdout.split()[-1].partition(";")
    return Job(number, cluster)


async def cancel(job: Job) -> None:
    await _call(["scancel", "--quiet", job.id], job.cluster)


async def ended(jobs: Collection[Job]) -> set[Job]:
    """Those of `jobs` that have left the queue. A cluster that does not answer has lost none."""
    command = ["squeue", "--all", "--noheader", "--format=%A", f"--user={os.getuid()}"]
    gone = set()
    for cluster in {job.cluster for job in jobs}:
        done = await _call(command, cluster)
        if not done.returncode:
            queued = set(done.stdout.split())
            gone |= {job for job in jobs if job.cluster == cluster and job.id not in queued}
    return gone


async def _call(
    command: list[str], cluster: str, given: str = ""
) -> subprocess.CompletedProcess[str]:
    # A user's defaults for squeue would hide jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    return await asyncio.to_thread(
        subprocess.run,
        [command[0], *([f"--clusters={cluster}"] if cluster else []), *command[1:]],
        input=given,
        env=environment,
        capture_output=True,
        text=True,
        start_new_session=True,  # so that Ctrl-C cannot leave a job whose id is unknown
    )

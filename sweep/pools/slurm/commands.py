"""Slurm's own commands: sbatch, squeue and scancel."""

import asyncio
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# Reads lines of `ID CLUSTER` until the coordinator closes the pipe or dies, then cancels them.
CANCELLER = """
trap '' HUP INT TERM
awk '{ ids[$2] = ids[$2] " " $1 } END { for (c in ids) print (c ? "--clusters=" c : "") ids[c] }' |
while read -r jobs; do scancel --quiet $jobs; done
"""


class RefusedJobError(Exception):
    """sbatch would not take a job. The message is its complaint."""


class Job(NamedTuple):
    """A job that Slurm has accepted."""

    id: str
    cluster: str  # as sbatch names it where `--clusters` chose one, or else ""


async def submit(script: str, logs: Path) -> Job:
    """Queues a job that runs `script` and writes to ID.log in the folder `logs`."""
    log = f"{str(logs).replace('%', '%%')}/%j.log"
    done = await _call(["sbatch", "--parsable", "--output", log, "--open-mode=append"], "", script)
    if done.returncode or not done.stdout.strip():
        raise RefusedJobError(done.stderr.strip())
    number, _, cluster = done.stdout.split()[-1].partition(";")
    return Job(number, cluster)


async def cancel(job: Job) -> None:
    """Cancels a job, unless it has ended."""
    await _call(["scancel", "--quiet", job.id], job.cluster)


async def ended(jobs: Mapping[str, Job]) -> set[str]:
    """The keys of the `jobs` that have left the queue. A silent cluster has lost none."""
    command = ["squeue", "--all", "--noheader", "--format=%A", f"--user={os.getuid()}"]
    queued = set(jobs.values())
    for cluster in {job.cluster for job in queued}:
        if not (done := await _call(command, cluster)).returncode:
            listed = set(done.stdout.split())
            queued = {job for job in queued if job.cluster != cluster or job.id in listed}
    return {name for name, job in jobs.items() if job not in queued}


async def _call(
    command: list[str], cluster: str, given: str = ""
) -> subprocess.CompletedProcess[str]:
    # A user's defaults for squeue would hide jobs. A job would take this one's memory for its own.
    unwanted = ("SQUEUE_", "SLURM_MEM_PER_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
    return await asyncio.to_thread(
        subprocess.run,
        [command[0], *([f"--clusters={cluster}"] if cluster else []), *command[1:]],
        input=given,
        env=environment,
        capture_output=True,
        text=True,
        start_new_session=True,  # so that Ctrl-C cannot leave a job whose id is unknown
    )

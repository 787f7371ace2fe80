"""Slurm's own commands: sbatch, squeue, sinfo and scancel."""

import asyncio
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

_CANCELLER = """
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


def start_canceller() -> subprocess.Popen[bytes]:
    """A process that reads lines of `ID CLUSTER`, and cancels those jobs when its input closes.

    That happens however this process dies.
    """
    command = ["/bin/sh", "-c", _CANCELLER]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)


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


async def queued(jobs: Mapping[str, Job]) -> set[str]:
    """The keys of the `jobs` that Slurm still has. A cluster that is silent has lost none."""
    command = ["squeue", "--all", "--noheader", "--format=%A", f"--user={os.getuid()}"]
    answers = {name: await _call(command, name) for name in {job.cluster for job in jobs.values()}}
    listed = {Job(id, name) for name, done in answers.items() for id in done.stdout.split()}
    return {key for key, job in jobs.items() if job in listed or answers[job.cluster].returncode}


async def total_cores(cluster: str) -> int | None:
    """The cores of all a cluster's nodes, whatever their state. None if Slurm does not say."""
    done = await _call(["sinfo", "--all", "--noheader", "--format=%C"], cluster)
    return sum(map(int, re.findall(r"/(\d+)$", done.stdout, re.MULTILINE))) or None


async def _call(words: list[str], cluster: str, given: str = "") -> CompletedProcess[str]:
    # A user's defaults for squeue would hide jobs. A job would take this one's memory for its own.
    unwanted = ("SQUEUE_", "SINFO_", "SLURM_MEM_PER_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
    return await asyncio.to_thread(
        subprocess.run,
        [words[0], *([f"--clusters={cluster}"] if cluster else []), *words[1:]],
        input=given,
        env=environment,
        capture_output=True,
        text=True,
        start_new_session=True,  # so that Ctrl-C cannot leave a job whose id is unknown
    )

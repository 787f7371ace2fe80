"""What this process may use: cores, memory and GPUs. Nothing here loads a GPU library."""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from sweep.errors import SweepError

_DEVICE = re.compile(r"\d+|(GPU|MIG)-\S+")
_LISTING_SECONDS = 60


class Machine(NamedTuple):
    """What one machine, or one Dask worker, has to train with."""

    cores: int
    memory: float  # bytes
    gpus: tuple[str, ...]  # as CUDA_VISIBLE_DEVICES names them


def this_machine(with_gpus: bool) -> Machine:
    """What this process may use. GPUs are looked for only `with_gpus`."""
    return Machine(usable_cores(), usable_memory(), find_gpus() if with_gpus else ())


def usable_cores(root: Path = Path("/")) -> int:
    """How many cores this process may keep busy. `root` holds /proc and /sys."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    # Not every Slurm site confines a job to the cores that it was given.
    limits.append(_slurm_number("CPUS_ON_NODE") or limits[0])
    for group in _cgroups("cpu", root):
        quota = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def usable_memory(root: Path = Path("/")) -> int:
    """The most bytes that this process may use, free now or not, so that every run plans alike."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    # A job also inherits these from the job that submitted it, so only the least is safe.
    units = {"NODE": 1, "CPU": _slurm_number("CPUS_ON_NODE"), "GPU": _slurm_number("GPUS_ON_NODE")}
    limits += filter(None, (_slurm_number(f"MEM_PER_{u}") * n * 2**20 for u, n in units.items()))
    for group in _cgroups("memory", root):
        limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(limits)


def is_slurm_job_without_gpus() -> bool:
    """Whether the node's GPUs belong to other jobs. Slurm does not hide them by default."""
    # Not SLURM_JOB_GPUS, which a step has even if it was given none of its job's GPUs.
    is_granted = "CUDA_VISIBLE_DEVICES" in os.environ or _slurm_number("GPUS_ON_NODE")
    return "SLURM_JOB_ID" in os.environ and not is_granted


def find_gpus() -> tuple[str, ...]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA stops reading at the first entry that names no device, such as -1.
        names = takewhile(_DEVICE.fullmatch, map(str.strip, visible.split(",")))
        return tuple(dict.fromkeys(names))
    if is_slurm_job_without_gpus() or not (tool := shutil.which("nvidia-smi")):
        return ()
    try:
        done = subprocess.run([tool, "-L"], capture_output=True, timeout=_LISTING_SECONDS)
    except subprocess.TimeoutExpired:
        raise SweepError(
            "nvidia-smi does not answer. Name the GPUs in CUDA_VISIBLE_DEVICES, or set `gpus: 0`."
        ) from None
    # UUIDs, since nvidia-smi and CUDA number cards differently. MIG slices replace their card.
    cards = re.split(r"^GPU ", done.stdout.decode(), flags=re.MULTILINE)[1:]
    listed = [re.findall(r"\(UUID: (\S+)\)", card) for card in cards]
    return tuple(uuid for uuids in listed for uuid in uuids[1:] or uuids)


def _slurm_number(name: str) -> int:
    """A figure of this Slurm job's allocation, or 0 if it has none."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdigit() else 0


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """This process's group and those above it, any of which may hold the limit."""
    with suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = root / "sys/fs/cgroup" / (controller if controllers else "")
                group = Path(path.lstrip("/"))
                yield from (mount / level for level in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in a cgroup's files. A file that sets no limit says "max" or -1, and has none."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (group / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]

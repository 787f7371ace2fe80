"""How many workers a machine can hold, and what each one gets."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from sweep.errors import InputError
from sweep.pools.machine import (
    Machine,
    find_gpus,
    is_slurm_job_without_gpus,
    usable_cores,
    usable_memory,
)
from sweep.spec.schema import Spec

_WORKER_BYTES = {"model": 10**9, "function": 5 * 10**8, "command": 5 * 10**8}


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    gpus: tuple[tuple[str, ...], ...] = ()  # each worker's own, where any are assigned
    hides_gpus: bool = False
    on_cpus: "Resources | None" = None  # the plan to change to if the trainer can use no GPU

    @property
    def gpus_each(self) -> int:
        return len(self.gpus[0]) if self.gpus else 0

    def defaults(self) -> dict[str, str]:
        """Variables that libraries read as they load. The user's own values win."""
        pools = ("OMP", "OPENBLAS", "MKL")
        return {f"{pool}_NUM_THREADS": str(self.threads) for pool in pools} | {
            "LOKY_MAX_CPU_COUNT": str(self.threads),  # what n_jobs=-1 means to joblib
            "TF_NUM_INTRAOP_THREADS": str(self.threads),
            "TF_NUM_INTEROP_THREADS": "1",
            # Else the first worker on a GPU takes all of its memory.
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

    def worker_variables(self, seat: int) -> dict[str, str]:
        if self.hides_gpus or is_slurm_job_without_gpus():
            return {"CUDA_VISIBLE_DEVICES": ""}
        return {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus[seat])} if self.gpus else {}


def plan_locally(spec: Spec) -> Resources:
    """Shares this machine out among the workers of a run."""
    machine = Machine(usable_cores(), usable_memory(), gpus_for(spec))
    check_gpus(spec, len(machine.gpus), spec.workers or 1, "this machine")
    planned, on_cpus = _fill(machine, spec), _fill(machine._replace(gpus=()), spec)
    if planned.workers == on_cpus.workers:
        return planned
    return replace(planned, on_cpus=replace(on_cpus, hides_gpus=True))


def _fill(machine: Machine, spec: Spec) -> Resources:
    workers = spec.workers or min(room_on(machine, spec), spec.configurations * spec.repeats)
    return share_out(machine, spec, workers, Counter())


def gpus_for(spec: Spec) -> tuple[str, ...]:
    return () if spec.gpus == 0 else find_gpus()


def room_on(machine: Machine, spec: Spec) -> int:
    """The default number of workers."""
    # A share of a GPU asks for that many workers, which mostly wait for it rather than for a core.
    if machine.gpus:
        room = gpu_seats(spec, len(machine.gpus))
        room = room if spec.gpus else min(room, machine.cores)
    else:
        room = machine.cores
    return max(int(min(room, machine.memory / _WORKER_BYTES[spec.kind])), 1)


def gpu_seats(spec: Spec, gpus: int) -> int:
    """How many workers that many GPUs hold."""
    each = spec.gpus or 1
    return gpus // int(each) if each >= 1 else gpus * math.floor(round(1 / each, 6))


def check_gpus(spec: Spec, gpus: int, workers: int, place: str) -> None:
    if not spec.gpus or (seats := gpu_seats(spec, gpus)) >= workers:
        return
    if seats:
        share = math.floor(100 / math.ceil(workers / gpus)) / 100
        cure = f"Use `workers: {seats}`, or `gpus: {gpus // workers or share:g}`."
        need = f"{workers} workers with {spec.gpus:g} each need more GPUs than"
    else:
        cure = f"Use `gpus: {gpus}`, or check CUDA_VISIBLE_DEVICES and nvidia-smi."
        if is_slurm_job_without_gpus() and place == "this machine":
            place, cure = "this Slurm job", "Submit it with --gres=gpu:1, or use `gpus: 0`."
        need = f"a worker with {spec.gpus:g} needs more GPUs than"
    raise InputError(f"{need} the {gpus} that {place} has. {cure}", ("gpus",))


def share_out(machine: Machine, spec: Spec, workers: int, load: Counter[str]) -> Resources:
    """Gives each worker the least used GPUs. `load` counts the workers on each, and is updated."""
    seats = []
    for _ in range(workers if machine.gpus else 0):
        seats.append(tuple(sorted(machine.gpus, key=load.__getitem__)[: math.ceil(spec.gpus or 1)]))
        load.update(seats[-1])
    return Resources(workers, max(machine.cores // workers, 1), tuple(seats), spec.gpus == 0)

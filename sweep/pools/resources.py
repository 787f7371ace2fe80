"""How many workers a machine can hold, and what each one gets."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from sweep.errors import InputError
from sweep.pools.machine import Machine, is_slurm_job_without_gpus, this_machine
from sweep.spec.schema import Spec

_WORKER_BYTES = {"model": 10**9, "function": 5 * 10**8, "command": 5 * 10**8}


@dataclass(frozen=True)
class Resources:
    """The plan for one machine: how many workers it has, and the threads and GPUs of each."""

    workers: int
    threads: int
    gpus: tuple[tuple[str, ...], ...] = ()  # each worker's own, which may be none, if assigned
    on_cpus: "Resources | None" = None  # the plan to change to if the trainer can use no GPU

    @property
    def gpus_each(self) -> int:
        return len(self.gpus[0]) if self.gpus else 0

    def defaults(self, nodes: int = 1) -> dict[str, str]:
        """The environment variables that libraries read as they load. The user's own values win."""
        pools = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "TF_NUM_INTRAOP")
        is_alone = nodes == 1 and self.gpus_each < 2
        return {f"{pool}_THREADS": str(self.threads) for pool in pools} | {
            "LOKY_MAX_CPU_COUNT": str(self.threads),  # what n_jobs=-1 means to joblib
            # An operation that waits for another rank or GPU holds its thread, so one can deadlock.
            "TF_NUM_INTEROP_THREADS": "1" if is_alone else str(max(self.threads, 8)),
            # Else the first worker on a GPU takes all of its memory.
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

    def worker_variables(self, index: int) -> dict[str, str]:
        """The environment variables that show one worker, counted from 0, only its own GPUs."""
        if is_slurm_job_without_gpus():
            return {"CUDA_VISIBLE_DEVICES": ""}
        return {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus[index])} if self.gpus else {}


def plan_locally(spec: Spec) -> Resources:
    """Shares this machine out among the workers of a run."""
    machine = this_machine(with_gpus=spec.gpus != 0)
    check_gpus(spec, len(machine.gpus), spec.workers or spec.nodes, "this machine")
    if not spec.workers and (room := room_on(machine, spec)) < spec.nodes:
        raise InputError(
            f"a trial needs {spec.nodes} workers at once, but this machine holds {room}. Add a "
            f"`cluster`, or `workers: {spec.nodes}` to have them share what it has.",
            ("nodes",),
        )
    planned, on_cpus = _fill(machine, spec), _fill(machine._replace(gpus=()), spec)
    if planned.workers == on_cpus.workers:
        return planned
    return replace(planned, on_cpus=replace(on_cpus, gpus=((),) * on_cpus.workers))


def _fill(machine: Machine, spec: Spec) -> Resources:
    workers = spec.workers or min(
        room_on(machine, spec), spec.most_configurations * spec.trials_each * spec.nodes
    )
    workers = whole_teams(spec, workers)
    load: Counter[str] = Counter()
    return share_out(machine, spec, [take_gpus(machine, spec, load) for _ in range(workers)])


def whole_teams(spec: Spec, workers: int) -> int:
    """As many of `workers` as `nodes` can use, and enough for one trial."""
    return max(workers - workers % spec.nodes, spec.nodes)


def room_on(machine: Machine, spec: Spec) -> int:
    """How many workers a machine holds by default."""
    room = room_on_gpus(spec, len(machine.gpus)) if machine.gpus else machine.cores
    # A share of a GPU asks for that many workers, which mostly wait for it rather than for a core.
    room = room if spec.gpus else min(room, machine.cores)
    return max(int(min(room, machine.memory / _WORKER_BYTES[spec.kind])), 1)


def room_on_gpus(spec: Spec, gpus: int) -> int:
    """How many workers that many GPUs hold."""
    each = spec.gpus or 1
    return gpus // int(each) if each >= 1 else gpus * math.floor(round(1 / each, 6))


def check_gpus(spec: Spec, gpus: int, workers: int, place: str) -> None:
    """Raises InputError unless that many GPUs hold that many workers. `place` names their owner."""
    if not spec.gpus or (room := room_on_gpus(spec, gpus)) >= workers:
        return
    if room:
        share = math.floor(100 / math.ceil(workers / gpus)) / 100
        fewer = f"`workers: {room}`, or " if room >= spec.nodes else ""
        cure = f"Use {fewer}`gpus: {gpus // workers or share:g}`."
        need = f"{workers} workers with {spec.gpus:g} each need more GPUs than"
    else:
        cure = f"Use `gpus: {gpus}`, or check CUDA_VISIBLE_DEVICES and nvidia-smi."
        if is_slurm_job_without_gpus() and place == "this machine":
            place, cure = "this Slurm job", "Submit it with --gres=gpu:1, or use `gpus: 0`."
        need = f"a worker with {spec.gpus:g} needs more GPUs than"
    raise InputError(f"{need} the {gpus} that {place} has. {cure}", ("gpus",))


def take_gpus(machine: Machine, spec: Spec, load: Counter[str]) -> tuple[str, ...]:
    """The least used GPUs, for one more worker. `load` counts the workers on each, and grows."""
    taken = tuple(sorted(machine.gpus, key=load.__getitem__)[: math.ceil(spec.gpus or 1)])
    load.update(taken)
    return taken


def share_out(machine: Machine, spec: Spec, gpus: list[tuple[str, ...]]) -> Resources:
    """Plans one worker for each entry of `gpus`, with those GPUs and an equal part of the cores."""
    threads = max(machine.cores // len(gpus), 1)
    return Resources(len(gpus), threads, tuple(gpus) if machine.gpus or spec.gpus == 0 else ())

"""`cluster: {slurm: ...}`: checking dask-jobqueue's options, and working out the jobs."""

import inspect
import math
import re
import warnings
from typing import Any, NamedTuple

import dask
from dask.utils import parse_bytes

from sweep.errors import InputError, suggest
from sweep.pools.machine import Machine
from sweep.pools.resources import check_gpus, gpu_seats, room_on
from sweep.pools.slurm.directives import requested_gpus, with_gpus
from sweep.pools.slurm.jobqueue import Job, SLURMJob
from sweep.spec.schema import Spec

KEY = ("cluster", "slurm")
_COUNTS = ("cores", "processes", "n_workers", "job_cpu")
_LISTS = ("job_extra_directives", "job_directives_skip", "job_script_prologue", "worker_extra_args")
_NOT_OPTIONS = {"self", "scheduler", "name", "config_name", "base_class_kwargs"}
# What people write, from Slurm's words and dask-jobqueue's old ones.
_OTHER_NAMES = {
    "partition": "queue",
    "time": "walltime",
    "mem": "memory",
    "cpus_per_task": "cores",
    "gres": "job_extra_directives",
    "project": "account",
    "extra": "worker_extra_args",
    "job_extra": "job_extra_directives",
    "env_extra": "job_script_prologue",
    "header_skip": "job_directives_skip",
}
_OPTIONS = {
    *inspect.signature(Job.__init__).parameters,
    *inspect.signature(SLURMJob.__init__).parameters,
    *("n_workers", "scheduler_options", "shared_temp_directory"),
} - {*_NOT_OPTIONS, *_OTHER_NAMES}
_SCHEDULER_OPTIONS = {"host", "port", "interface", "contact_address"}
# Each may be stated, but only as it is anyway.
_FIXED: dict[str, tuple[Any, ...]] = {
    "security": (True,),
    "protocol": ("tls", "tls://"),
    "dashboard": (False,),
    "dashboard_address": (),
}
_WALLTIME = re.compile(r"(\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE", re.IGNORECASE)


class Jobs(NamedTuple):
    workers: int  # in all
    each: int  # in one job
    options: dict[str, Any]  # for SLURMJob
    scheduler_options: dict[str, Any]
    log_directory: str | None
    key_directory: str | None


def plan_jobs(spec: Spec) -> Jobs:
    """A job is one Dask worker, which runs `processes` of our workers and shares out its GPUs."""
    given = _section((spec.cluster or {})["slurm"], KEY, _OPTIONS)
    # Sites and users keep their defaults in Dask's configuration files.
    configured = {name: dask.config.get(f"jobqueue.slurm.{name}", None) for name in _OPTIONS}
    options = {
        name: value
        for name, value in configured.items()
        if value is not None and name not in _FIXED
    } | given
    _check_values(options)
    scheduler_options = _section(
        options.pop("scheduler_options", {}), (*KEY, "scheduler_options"), _SCHEDULER_OPTIONS
    )
    if "interface" in options and "host" not in scheduler_options:
        scheduler_options.setdefault("interface", options["interface"])

    each = _workers_in_a_job(spec, options)
    stated = options.pop("n_workers", None)
    workers = spec.workers or stated or each
    folders = options.pop("log_directory", None), options.pop("shared_temp_directory", None)
    options = {"nanny": False, **options, "processes": 1}
    try:  # a script that is never submitted, to find what only dask-jobqueue can
        with warnings.catch_warnings(action="ignore"):
            SLURMJob("tls://scheduler:1", "check", **options).job_script()
    except (TypeError, ValueError) as error:
        raise InputError(f"dask-jobqueue refuses these options: {error}", KEY) from None
    return Jobs(workers, each, options, scheduler_options, *folders)


def _section(given: Any, key: tuple[str, ...], known: set[str]) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"expected a mapping of options, got {given!r:.80}.", key)
    options = {}
    for written, value in given.items():
        name = written.replace("-", "_")  # as in Dask's configuration files
        if name in _FIXED and value not in (None, *_FIXED[name]):
            raise InputError(
                "Dask runs whatever it is sent, so this cluster always has temporary TLS "
                "credentials and no dashboard. Remove this key.",
                (*key, written),
            )
        if name not in known and name not in _FIXED:
            cure = suggest(_OTHER_NAMES.get(name, name), known)
            raise InputError(f"unknown option. {cure}", (*key, written))
        if value is not None and name not in _FIXED:
            options[name] = value
    return options


def _check_values(options: dict[str, Any]) -> None:
    if not {"cores", "memory"} <= options.keys():
        raise InputError("say what one job gets, such as `{cores: 8, memory: 32GB}`.", KEY)
    for name, value in options.items():
        if name in _COUNTS:
            is_valid, example = type(value) is int and value > 0, "a whole number from 1"
        elif name in _LISTS:
            is_valid = isinstance(value, list) and all(isinstance(v, str) for v in value)
            example = "a list of texts"
        elif name == "memory":
            is_valid, example = _bytes(value) >= 10**6, "a size with its unit, such as 32GB"
        elif name == "walltime":
            is_valid, example = bool(_WALLTIME.fullmatch(str(value))), "a time such as 04:00:00"
        else:
            continue
        if not is_valid:
            raise InputError(f"expected {example}, got {value!r:.80}.", (*KEY, name))


def _bytes(value: Any) -> int:
    try:
        return parse_bytes(str(value))
    except (ValueError, OverflowError):
        return 0


def _workers_in_a_job(spec: Spec, options: dict[str, Any]) -> int:
    """Also adds the directive that asks for GPUs, if they are wanted and the user gave none."""
    directives = options.get("job_extra_directives", [])
    try:
        requested = requested_gpus(directives)
    except ValueError as error:
        raise InputError(f"{str(error).lower()}.", (*KEY, "job_extra_directives")) from None
    gpus = 0 if spec.gpus == 0 else requested or 0
    if spec.gpus and requested is None:
        gpus = math.ceil(spec.gpus)
        if processes := options.get("processes"):
            gpus = math.ceil(processes / gpu_seats(spec, gpus)) * gpus
        options["job_extra_directives"] = with_gpus(directives, gpus)
    machine = Machine(options["cores"], _bytes(options["memory"]), tuple(map(str, range(gpus))))
    each = options.get("processes") or room_on(machine, spec)
    check_gpus(spec, gpus, each, "a job")
    return min(each, spec.workers or each)

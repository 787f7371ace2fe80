"""The options under `cluster: {slurm: ...}`. Their names and defaults are dask-jobqueue's."""

import shlex
import sys
from contextlib import suppress
from typing import Annotated, Any, Literal

import dask
from dask.utils import parse_bytes
from pydantic import BeforeValidator, Field

from sweep.spec.options import Section, parse_options

KEY = ("cluster", "slurm")
_WALLTIME = r"(?i)^((\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE)$"
_ALWAYS_SAFE = (
    "no such key (Dask runs whatever it is sent, so this cluster always has temporary TLS "
    "credentials and no dashboard)"
)
# What Dask's configuration files may call an option.
_CONFIGURED_AS = {
    "name": "job_name",
    "project": "account",
    "extra": "worker_extra_args",
    "job_extra": "job_extra_directives",
    "env_extra": "job_script_prologue",
    "header_skip": "job_directives_skip",
}
_SLURM_NAMES = {"partition": "queue", "time": "walltime", "mem": "memory", "cpus_per_task": "cores"}

Count = Annotated[int, Field(gt=0, description="a whole number from 1")]
Texts = Annotated[list[str], Field(description="a list of texts")]
Word = Annotated[str | int | float, Field(description="a word or a number")]


def _bytes(size: object) -> object:
    with suppress(ValueError, OverflowError):
        return parse_bytes(str(size))
    return size


class _Safe(Section):
    """Options that may be stated, but only as they are anyway."""

    security: Literal[True] = Field(True, description=_ALWAYS_SAFE)
    protocol: Literal["tls", "tls://"] = Field("tls", description=_ALWAYS_SAFE)
    dashboard: Literal[False] = Field(False, description=_ALWAYS_SAFE)
    dashboard_address: None = Field(None, description=_ALWAYS_SAFE)


class SchedulerOptions(_Safe):
    """Where the Dask scheduler listens, and where jobs look for it."""

    host: str | None = None
    port: Word = 0
    interface: str | None = None
    contact_address: str | None = None


class SlurmOptions(_Safe):
    """What each job asks Slurm for, and how it starts its Dask worker."""

    other_names = _CONFIGURED_AS | _SLURM_NAMES | {"gres": "job_extra_directives"}

    cores: Count = Field(description="a whole number from 1: the cores of one job")
    memory: Annotated[int, BeforeValidator(_bytes)] = Field(
        ge=10**6, description="a size with its unit, such as 32GB: the memory of one job"
    )
    walltime: Annotated[str, BeforeValidator(str)] = Field(
        "00:30:00", pattern=_WALLTIME, description="a time such as 04:00:00"
    )
    processes: Count = 0
    n_workers: Count = 0
    queue: Word = ""
    account: Word = ""
    job_name: Word = "dask-worker"
    job_cpu: Count = 0
    job_mem: Word = ""
    job_extra_directives: Texts = []
    job_directives_skip: Texts = []
    job_script_prologue: Texts = []
    shebang: str = "#!/usr/bin/env bash"
    python: str = shlex.quote(sys.executable)
    worker_command: str = "distributed.cli.dask_worker"
    worker_extra_args: Texts = []
    nanny: bool = False
    interface: str = ""
    death_timeout: Word = 60
    local_directory: str = ""
    log_directory: str = ""
    shared_temp_directory: str = ""
    scheduler_options: dict[str, Any] = {}


def read_options(given: Any) -> tuple[SlurmOptions, SchedulerOptions]:
    """Checks the options `given` in a sweep file, over the defaults in Dask's configuration."""
    site = _stated(dask.config.get("jobqueue.slurm", None) or {})
    renamed = {new: site[old] for old, new in _CONFIGURED_AS.items() if old in site}
    known = SlurmOptions.model_fields.keys() - _Safe.model_fields.keys()
    defaults = renamed | {name: site[name] for name in known if site.get(name) not in (None, [])}
    options = parse_options(SlurmOptions, defaults | _stated(given), KEY)
    scheduler = _stated(options.scheduler_options)
    if options.interface and "host" not in scheduler:
        scheduler.setdefault("interface", options.interface)
    return options, parse_options(SchedulerOptions, scheduler, (*KEY, "scheduler_options"))


def _stated(options: dict[str, Any]) -> dict[str, Any]:
    """The options that have a value. Dask's configuration files write their names with hyphens."""
    return {name.replace("-", "_"): value for name, value in options.items() if value is not None}

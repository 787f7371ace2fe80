"""How many workers a Slurm job holds, and the script that it runs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from sweep.errors import InputError
from sweep.pools.machine import Machine
from sweep.pools.resources import check_gpus, room_on, room_on_gpus, whole_teams
from sweep.pools.slurm.directives import requested_gpus, with_gpus
from sweep.pools.slurm.options import KEY, SchedulerOptions, SlurmOptions, read_options
from sweep.spec.schema import Spec

_NO_WEB_PAGES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"


class Jobs(NamedTuple):
    """A run's Slurm jobs. Each is one Dask worker, which shares its GPUs out among our workers."""

    workers: int  # in all
    each: int  # in one job
    directives: list[str]  # the user's own, and any that asks for GPUs
    options: SlurmOptions
    scheduler: SchedulerOptions

    def script(self, address: str, arguments: list[str]) -> str:
        """A job's script, which joins the scheduler at `address` with more `arguments` for Dask.

        It is what dask-jobqueue would write. Importing that makes Ctrl-C exit with status 0, and
        fails outside the main thread. Values are left unquoted, so that `$TMPDIR` works in them.
        """
        job = self.options
        memory = f"{math.ceil(job.memory / 2**20)}M" if job.job_mem == "" else job.job_mem
        requests = {"-J ": job.job_name, "-p ": job.queue, "-A ": job.account, "-n ": 1}
        requests |= {"--cpus-per-task=": job.job_cpu or job.cores, "--mem=": memory}
        header = _filled(requests | {"-t ": job.walltime}, "#SBATCH ")
        lines = [line for line in header if not any(s in line for s in job.job_directives_skip)]
        lines += [f"#SBATCH {directive}" for directive in self.directives]
        command = [job.python, "-m", job.worker_command, address]
        command += _filled({"nthreads ": job.cores, "memory-limit ": job.memory}, "--")
        if job.worker_command == "distributed.cli.dask_worker":
            command.append("--nanny" if job.nanny else "--no-nanny")
        flags = {"death-timeout ": job.death_timeout, "local-directory ": job.local_directory}
        command += _filled(flags | {"interface ": job.interface}, "--")
        start = " ".join([*command, *job.worker_extra_args, *arguments])
        return "\n".join([job.shebang, *lines, *job.job_script_prologue, _NO_WEB_PAGES, start, ""])


def plan_jobs(spec: Spec) -> Jobs:
    """Works out the jobs for a sweep file that has `cluster: {slurm: ...}`. Raises InputError."""
    options, scheduler = read_options((spec.cluster or {})["slurm"])
    directives = options.job_extra_directives
    try:
        requested = requested_gpus(directives)
    except ValueError as error:
        raise InputError(f"{str(error).lower()}.", (*KEY, "job_extra_directives")) from None
    gpus = 0 if spec.gpus == 0 else requested or 0
    if spec.gpus and requested is None:
        gpus = math.ceil(spec.gpus)
        gpus *= math.ceil((options.processes or 1) / room_on_gpus(spec, gpus))
        directives = with_gpus(directives, gpus)
    machine = Machine(options.cores, options.memory, tuple(map(str, range(gpus))))
    each = options.processes or room_on(machine, spec)
    check_gpus(spec, gpus, each, "a job")
    each = min(each, spec.workers or each)
    workers = whole_teams(spec, spec.workers or options.n_workers or each)
    return Jobs(workers, each, directives, options, scheduler)


def _filled(values: Mapping[str, object], prefix: str) -> list[str]:
    """Each flag that has a value, joined to it."""
    return [f"{prefix}{flag}{value}" for flag, value in values.items() if value != ""]

"""A Slurm job's script is the one that dask-jobqueue would write for the same options."""

import json
import os
import subprocess
import sys

import pytest

# In a process of its own, since importing dask-jobqueue takes Ctrl-C over.
BOTH = """
    import json, sys
    from types import SimpleNamespace
    from sweep.pools.slurm.jobs import plan_jobs

    cases = json.loads(sys.argv[1])
    keys = {"gpus": None, "workers": None, "nodes": 1, "kind": "function"}
    plans = [plan_jobs(SimpleNamespace(cluster={"slurm": case}, **keys)) for case in cases]
    ours = [plan.script("tls://here:1", ["--name", "job"]) for plan in plans]

    from dask_jobqueue.slurm import SLURMJob

    jobs = [SLURMJob("tls://here:1", "job", **{"nanny": False, **c}, processes=1) for c in cases]
    print(json.dumps([ours, [job.job_script() for job in jobs]]))
"""
JOB = {"cores": 2, "memory": "900MiB"}
CASES = [
    JOB,
    JOB | {"queue": "gpu", "account": 1234, "walltime": "1-04:00", "job_name": "mine"},
    JOB | {"job_cpu": 4, "job_mem": 0, "nanny": True, "interface": "ib0", "death_timeout": "2m"},
    JOB | {"job_directives_skip": ["--mem", "-n 1"], "job_extra_directives": ["--mem-per-cpu=1G"]},
    JOB | {"shebang": "#!/bin/bash -l", "job_script_prologue": ["module load cuda", "cd /"]},
    JOB | {"python": "srun python", "worker_command": "mine.cli", "local_directory": "$TMPDIR"},
    JOB | {"worker_extra_args": ["--lifetime", "55m"]},
]
SITE = """
    jobqueue:
      slurm: {name: site, queue: long, project: lab, job-extra: [--qos=low], env-extra: [umask 7]}
"""


def parts(script):
    """The lines before the last, and the last one's program and flags in any order."""
    *lines, command = (line for line in script.splitlines() if line and "HTTP__ROUTES" not in line)
    program, *flags = command.replace("900.00MiB", str(900 * 2**20)).split(" --")
    return lines, program, sorted(flags)


@pytest.mark.parametrize("site", ["", SITE], ids=["plain", "configured"])
def test_the_script_is_dask_jobqueues(project, site):
    environment = os.environ | {"DASK_CONFIG": str(project.write("dask/site.yaml", site).parent)}
    command = [sys.executable, project.write("both.py", BOTH), json.dumps(CASES)]
    ours, theirs = json.loads(subprocess.check_output(command, env=environment))
    assert list(map(parts, ours)) == list(map(parts, theirs))

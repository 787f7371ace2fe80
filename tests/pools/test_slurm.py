"""Studies on a real Slurm."""

import os
import shlex
import shutil
import signal
import sys
import time
from contextlib import closing
from textwrap import dedent

import pytest
from hosts import IMPATIENT, WAITS, HostedProject
from slurm_site import jobs, slurm_host
from support import is_alive, wait_until

JOB = {"cores": 1, "memory": "1GB", "interface": "lo"}
IN_JOB = "os.environ['PLACE'] = os.environ['SLURM_JOB_ID']" + WAITS


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with slurm_host(tmp_path_factory.mktemp("slurm")) as host:
        yield host


@pytest.fixture
def project(tmp_path, host):
    with closing(HostedProject(tmp_path / "my 100% $project", host)) as project:
        yield project


def test_a_cancelled_job_is_replaced_and_none_is_left(project, host):
    body = "metrics['gpu'] = int(os.environ['CUDA_VISIBLE_DEVICES'])\n" + IN_JOB
    cluster = {"slurm": {**JOB, "cores": 2}}
    run = project.counter(body, cluster=cluster, gpus=0.5, retries=0).start(env=IMPATIENT)
    first, second = (job for _, job in project.await_writers(run, 2))
    assert first == second  # two workers share the one GPU that the job asked for
    assert "gpu:1" in host.call("scontrol", "show", "job", first)

    script = host.call("scontrol", "write", "batch_script", first, "-")
    assert " tls://" in script and "--no-dashboard" in script and "PRIVATE KEY" not in script
    (key,) = project.study.glob(".cluster-*/*/key")
    assert key.stat().st_mode & 0o077 == 0
    listening = host.call("ss", "--listening", "--tcp", "--processes", "--no-header")
    assert listening.count(f"pid={run.pid},") == 1  # the scheduler, and no web server

    host.call("scancel", first)
    assert len({job for _, job in project.await_writers(run, 4)}) == 2
    assert "Traceback" not in project.finish(run)
    project.assert_whole(4)
    assert set(project.history.gpu) <= {0, 1}
    assert not jobs(host)


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_ended_coordinator_leaves_no_job_running_or_queued(project, host, ending, status):
    cluster = {"slurm": {**JOB, "job_cpu": 4}}  # the node holds only one
    run = project.counter(IN_JOB, cluster=cluster).start()
    ((pid, _),) = project.await_writers(run, 1)
    assert sorted(jobs(host).values()) == ["PENDING", "RUNNING"]
    run.send_signal(ending)
    assert run.wait(30) == status
    wait_until(lambda: not jobs(host) and not is_alive(pid), 15)


def test_jobs_that_slurm_refuses_or_that_cannot_start_end_the_run(project, host):
    output = project.counter(cluster={"slurm": {**JOB, "queue": "absent"}}).run(expect=2)
    assert "s.yaml:" in output and "Slurm refuses the job" in output and "partition" in output

    cluster = {"slurm": {**JOB, "python": "/absent/python"}}
    output = project.sweep(cluster=cluster).run(expect=1)
    assert "ended before they reached the scheduler" in output
    assert "/absent/python: No such file" in output
    assert not jobs(host)


def test_a_run_in_a_thread_trains_and_leaves_ctrl_c_alone(project, host):
    script = """
        import signal, sweep
        from concurrent.futures import ThreadPoolExecutor

        before = signal.getsignal(signal.SIGINT)
        ThreadPoolExecutor().submit(sweep.run, "s.yaml", quiet=True).result()
        assert signal.getsignal(signal.SIGINT) is before
    """
    project.counter(cluster={"slurm": JOB}, workers=1)
    host.call(sys.executable, project.write("go.py", script), cwd=project.root)
    project.assert_whole(4)


def unfit_while(project, condition):
    """Options for jobs that find another NumPy whenever that shell condition holds."""
    project.write("other/numpy-0.1.dist-info/METADATA", "Name: numpy\nVersion: 0.1")
    change = f"export PYTHONPATH={shlex.quote(str(project.root / 'other'))}:$PYTHONPATH"
    return {"slurm": {**JOB, "job_script_prologue": [f"if {condition}; then {change}; fi"]}}


def test_an_unfit_job_is_replaced_and_several_in_a_row_end_the_run(project, host):
    cluster = unfit_while(project, "mkdir first || [ -e upgraded ]")
    run = project.counter(IN_JOB, cluster=cluster, workers=1).start(env=IMPATIENT)
    ((_, job),) = project.await_writers(run, 1)
    (project.root / "upgraded").touch()
    host.call("scancel", job)
    output = run.communicate(timeout=90)[0]
    assert run.returncode == 1, output
    assert output.count("left out of the run") == 4
    assert "No Dask worker can train this study" in output and "numpy 0.1" in output
    assert not jobs(host)


def test_jobs_are_released_while_one_trial_holds_the_rest_up_and_return_after_it(project, host):
    body = """
        while trial.number == 0 and not (HERE / "released").exists():
            (HERE / "holding").touch()
            time.sleep(0.05)
    """
    keys = {"scheduler": {"pbt": {"interval": 1}}, "sampler": "random", "trials": 4}
    project.counter(dedent(body) + IN_JOB, cluster={"slurm": JOB}, retries=0)
    run = project.sweep(params={"x": {"float": [0, 1]}}, **keys).start(env=IMPATIENT)
    wait_until((project.root / "holding").exists, 60)
    wait_until(lambda: len(jobs(host)) == 1, 60)
    time.sleep(1)  # five chances to submit another
    (kept,) = jobs(host)
    (project.root / "released").touch()
    assert len({job for _, job in project.await_writers(run, 2)} - {kept}) == 1
    project.finish(run)
    assert not any(event["status"] == "interrupted" for event in project.events("end"))


def test_one_batch_job_carries_on_after_pre_emption(project, host):
    project.counter(IN_JOB, retries=0, workers=None)
    script = f"""
        #!/bin/sh
        #SBATCH --cpus-per-task=2 --requeue --open-mode=append --output=batch.log
        exec {shlex.quote(sys.executable)} -m sweep run s.yaml
    """
    project.write("job.sh", script)
    job = host.call("sbatch", "--parsable", "job.sh", cwd=project.root).strip()
    wait_until(lambda: len(project.writers()) == 2, 60)
    host.call("sbatch", "-p", "urgent", "-c", "4", "--wrap", "true", "-o", "/dev/null")
    wait_until(lambda: jobs(host) == {job: "PENDING"}, 60)
    (project.root / "go").touch()
    host.call("scontrol", "update", f"JobId={job}", "StartTime=now")  # else it waits two minutes
    wait_until(lambda: not jobs(host), 60)
    assert "Resuming study" in (project.root / "batch.log").read_text()
    project.assert_whole(4)


def test_jobs_on_another_cluster_are_seen_and_cancelled(project, host):
    # A second cluster needs Slurm's database, so these pass this one off as it.
    for tool, body in {
        "sbatch": 'id=$(sed /--clusters=far/d | REAL "$@") && echo "$id;far"',
        "squeue": '[ "$1" = --clusters=far ] || exit 0; shift; echo CLUSTER: far; REAL "$@"',
        "scancel": 'for a; do [ $a = --clusters=far ] && ok=1 || b="$b $a"; done; ${ok:+REAL $b}',
    }.items():
        script = f"#!/bin/sh\n{body.replace('REAL', shutil.which(tool))}\n"
        project.write(f"bin/{tool}", script).chmod(0o755)
    options = {"job_extra_directives": ["--clusters=far"], "job_cpu": 4}  # one job must wait
    project.counter(IN_JOB, cluster={"slurm": JOB | options})
    run = project.start(env={"PATH": f"{project.root}/bin:{os.environ['PATH']}"})
    project.await_writers(run, 1)
    time.sleep(3)  # long enough to ask whether the waiting job is still there
    assert sorted(jobs(host).values()) == ["PENDING", "RUNNING"]
    run.kill()
    wait_until(lambda: not jobs(host), 15)

"""Who gets which cores and GPUs. The GPUs here are only names."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from support import wait_until

from sweep.errors import InputError
from sweep.pools import machine
from sweep.pools.choice import plan_resources
from sweep.pools.dask.messages import Offer
from sweep.pools.dask.shares import Limits, deal
from sweep.pools.machine import Machine, find_gpus, usable_cores, usable_memory
from sweep.pools.slurm.directives import requested_gpus
from sweep.pools.slurm.jobs import plan_jobs
from sweep.spec.schema import Spec

JOB = {"cores": 8, "memory": "32GB"}
SPACE = {"x": {"float": [0, 1]}}


def spec(**keys):
    return Spec(**{"function": "t.py:t", "minimize": "loss", "trials": 99, **keys}, params=SPACE)


@pytest.fixture
def plan(monkeypatch):
    def plan(visible, cores=16, memory=10**12, **keys):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setattr(machine, "usable_cores", lambda: cores)
        monkeypatch.setattr(machine, "usable_memory", lambda: memory)
        return plan_resources(spec(**keys))

    return plan


@pytest.mark.parametrize(
    ("visible", "keys", "given"),
    [
        ("2,5", {}, ["2", "5"]),
        ("GPU-a1, MIG-b2", {}, ["GPU-a1", "MIG-b2"]),
        ("0,-1,1", {}, ["0"]),
        ("0,1", {"workers": 3}, ["0", "1", "0"]),
        ("0,1", {"gpus": 0.5}, ["0", "1", "0", "1"]),
        ("0,1", {"gpus": 0.25, "workers": 2}, ["0", "1"]),
        ("0", {"gpus": 0.3}, ["0"] * 3),
        ("0", {"gpus": 0.1}, ["0"] * 10),
        ("0,1,2,3,4", {"gpus": 2}, ["0,1", "2,3"]),
        ("0,1", {"gpus": 0, "workers": 2}, ["", ""]),
        ("", {"workers": 1}, [None]),
        ("NoDevFiles", {"workers": 1}, [None]),
    ],
)
def test_gpus_are_spread_before_they_are_shared(plan, visible, keys, given):
    planned = plan(visible, **keys)
    seen = map(planned.worker_variables, range(planned.workers))
    assert [variables.get("CUDA_VISIBLE_DEVICES") for variables in seen] == given


@pytest.mark.parametrize(
    ("visible", "keys", "words"),
    [
        ("", {"gpus": 0.5}, "than the 0 that this machine has. Use `gpus: 0`"),
        ("0,1", {"gpus": 4}, "than the 2 that this machine has. Use `gpus: 2`"),
        ("0,1", {"gpus": 1, "workers": 5}, "Use `workers: 2`, or `gpus: 0.33`"),
        ("0,1,2", {"gpus": 2, "workers": 2}, "Use `workers: 1`, or `gpus: 1`"),
        ("0,1", {"gpus": 1.5}, "whole GPUs or a share of one"),
        ("0,1", {"gpus": float("inf")}, "whole GPUs or a share of one"),
    ],
)
def test_too_many_gpus_is_an_error_with_a_cure(plan, visible, keys, words):
    with pytest.raises(InputError) as raised:
        plan(visible, **keys)
    assert words in str(raised.value) and raised.value.key == ("gpus",)


def test_the_default_fits_cores_memory_and_the_study(plan):
    cases = [plan(""), plan("", memory=2 * 10**9), plan("", trials=2), plan("0,1,2,3", cores=2)]
    assert [(each.workers, each.threads) for each in cases] == [(16, 1), (4, 4), (2, 8), (2, 1)]


def test_gpus_are_found_by_uuid_and_mig_slices_replace_their_card(tmp_path, monkeypatch):
    listing = (
        "GPU 0: NVIDIA H100 (UUID: GPU-aa)\nGPU 1: NVIDIA A100 (UUID: GPU-bb)\n"
        "  MIG 3g.20gb Device 0: (UUID: MIG-cc)\n  MIG 3g.20gb Device 1: (UUID: MIG-dd)\n"
    )
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_gpus() == ()
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert find_gpus() == ("GPU-aa", "MIG-cc", "MIG-dd")


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/cpu.max": "250000 100000",
            "sys/fs/cgroup/job/memory.max": "123000000",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
            "sys/fs/cgroup/job/step/memory.max": "max",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/f00\n2:cpu,cpuacct:/job\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "300000",
            "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "123000000",
        },
    ],
)
def test_a_limit_on_any_enclosing_cgroup_counts(project, monkeypatch, files):
    for name, text in files.items():
        project.write(name, text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (usable_cores(project.root), usable_memory(project.root)) == (3, 123000000)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {7})
    assert usable_cores(project.root) == 1


def test_a_cluster_is_filled_evenly_with_threads_that_ignore_the_trials_left():
    offers = [Offer(name, Machine(n, 1e12, ())) for name, n in (("a", 1), ("b", 8), ("c", 8))]

    def dealt(trials, workers):
        shares = deal(spec(workers=workers), Limits(trials, workers), offers, [])
        return [each and (each.size, each.resources.threads) for each in shares]

    assert dealt(99, None) == [(1, 1), (8, 1), (8, 1)]
    assert dealt(99, 5) == [(1, 1), (2, 4), (2, 4)]
    assert dealt(2, 5) == [(1, 1), (1, 4), None]


def test_a_late_dask_worker_gets_only_the_gpus_that_its_host_has_left():
    offer, limits = Offer("host", Machine(1, 1e12, ("0", "1"))), Limits(99, None)
    taken = []
    for expected in ([("0",)], [("1",)], None):
        (share,) = deal(spec(), limits, [offer], taken)
        assert (share and list(share.resources.gpus)) == expected
        taken.append((offer, share))


@pytest.mark.parametrize(
    ("keys", "options", "each", "directives"),
    [
        ({}, {}, 8, []),
        ({"workers": 20}, {"processes": 2}, 2, []),
        ({"gpus": 0.25}, {}, 4, ["--gres=gpu:1"]),
        ({"gpus": 2}, {"processes": 2}, 2, ["--gres=gpu:4"]),
        ({}, {"job-extra-directives": ["--gres=gpu:a100:2"]}, 2, ["--gres=gpu:a100:2"]),
        ({"gpus": 0.5}, {"job_extra_directives": ["--gpus=3"]}, 6, ["--gpus=3"]),
        (
            {"gpus": 1},
            {"job_extra_directives": ["--gres=lscratch:100"]},
            1,
            ["--gres=lscratch:100", "--gres=lscratch:100,gpu:1"],
        ),
    ],
)
def test_a_slurm_job_is_sized_like_a_machine(keys, options, each, directives):
    jobs = plan_jobs(spec(cluster={"slurm": JOB | options}, **keys))
    assert (jobs.each, jobs.directives) == (each, directives)


@pytest.mark.parametrize(
    ("lines", "gpus"),
    [
        (["--gres=gpu:1,gpumem:20G"], 1),
        (["--gres=gpumem:20G"], None),
        (["--qos=high-GPU", "--gres-flags=enforce-binding", "--comment='-G 2'"], None),
        (["--gres gpu"], 1),
        (["--gres=gpu:a100"], 1),
        (["--gres=lscratch:9,gpu:1g.10gb:2,gres/gpu:v100:1"], 3),
        (["--gres=gpu:4", "--gres=lscratch:9"], None),
        (["--gres=gpu:4", "--qos=x --gres=gpu:2  # not --gres=gpu:8"], 2),
        (["--job-name=a#b --gres=gpu:2"], None),
        (["--job-name='a#b' --gres=gpu:2"], 2),
        ([r"--job-name=a\#b --gres=gpu:2"], 2),
        (["--gpus-per-n=2"], 2),
        (["--tres-per-t gres/gpu=2 -t 5 --gpu-bind=closest"], 2),
        (["-G2"], 2),
        (["-G a100:3"], 3),
        (["--gpus-per-node=a100:2,v100:1"], 3),
        (["--tres-per-task=cpu=4,gres/gpu=2"], 2),
        (["--gres=shard:4"], 1),
    ],
)
def test_directives_are_read_as_slurm_reads_them(lines, gpus):
    assert requested_gpus(lines) == gpus


@pytest.mark.parametrize("line", ["--gre=gpu:2", "--gpu=2", "--gpus-per=2"])
def test_a_shortened_directive_that_fits_several_options_is_refused(line):
    with pytest.raises(InputError, match=f"ambiguous option: {line}"):
        plan_jobs(spec(cluster={"slurm": JOB | {"job_extra_directives": [line]}}))


@pytest.mark.parametrize(
    "allocation",
    [
        {"MEM_PER_NODE": "1024"},
        {"MEM_PER_NODE": "4096", "MEM_PER_CPU": "256"},
        {"MEM_PER_CPU": "256"},
        {"MEM_PER_GPU": "512", "GPUS_ON_NODE": "2"},
    ],
)
def test_a_slurm_job_keeps_to_its_memory(monkeypatch, allocation):
    for name, value in (allocation | {"CPUS_ON_NODE": "4"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert usable_memory() == 2**30


def test_a_slurm_job_that_was_given_no_gpu_takes_none(project, monkeypatch):
    project.write("nvidia-smi", "#!/bin/sh\necho 'GPU 0: H100 (UUID: GPU-aa)'").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    # As in a step that `srun --gres=none` starts.
    job = {
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_GPUS": "1",
        "PATH": f"{project.root}:{os.environ['PATH']}",
    }
    project.counter("assert os.environ['CUDA_VISIBLE_DEVICES'] == ''").run(env=job)
    assert "Submit it with --gres=gpu:1" in project.sweep(gpus=1).run(env=job, expect=2)


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ({}, "give one of"),
        ({"slrum": JOB}, "Did you mean slurm?"),
        ({"dask": "my-host"}, "such as tcp://host:8786"),
        ({"dask": {"address": "host:1"}}, "such as tcp://host:8786"),
        ({"dask": "host:70000"}, "such as tcp://host:8786"),
        ({"dask": "host:1", "slurm": JOB}, "give one of"),
        ({"slurm": JOB | {"memory": "1e999GB"}}, "with its unit"),
        ({"slurm": None}, "expected a mapping"),
        ({"slurm": {"cores": 2}}, "needs `memory`, a size with its unit"),
        ({"slurm": JOB | {"memory": 32}}, "with its unit"),
        ({"slurm": JOB | {"cores": 0}}, "whole number"),
        ({"slurm": JOB | {"walltime": "2h"}}, "such as 04:00:00"),
        ({"slurm": JOB | {"waltime": "2:00"}}, "Did you mean walltime?"),
        ({"slurm": JOB | {"partition": "gpu"}}, "Did you mean queue?"),
        ({"slurm": JOB | {"job_script_prologue": "module load cuda"}}, "a list"),
        ({"slurm": JOB | {"security": False}}, "always has temporary TLS"),
        ({"slurm": JOB | {"scheduler_options": {"protocol": "tcp"}}}, "always has temporary TLS"),
        ({"slurm": JOB | {"scheduler_options": {"dashboard_address": ":1"}}}, "no dashboard"),
    ],
)
def test_a_bad_cluster_is_refused_before_anything_connects(cluster, words):
    with pytest.raises(InputError) as raised:
        plan_resources(spec(cluster=cluster))
    assert words in str(raised.value) and raised.value.key[0] == "cluster"


def test_a_local_run_imports_no_dask():
    code = "import sys, sweep.coordinator.run; print({'dask', 'distributed'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_replacement_keeps_its_gpu_and_a_terminated_job_blames_no_trial(project):
    body = """
        print(json.dumps({k: os.environ[k] for k in os.environ if "CUDA" in k or "GPU" in k}))
        if once(f"waiting-{os.environ['CUDA_VISIBLE_DEVICES']}"):
            time.sleep(600)
        time.sleep(0.1)
    """
    run = project.counter(body, retries=0).start(env={"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"})
    wait_until(lambda: len(list(project.root.glob("waiting-*"))) == 2)
    # As Slurm does, except that the coordinator is spared, to show what it concludes.
    for process in reversed(psutil.Process(run.pid).children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGTERM)
    assert run.wait(60) == 0
    assert list(project.results.status) == ["complete"] * 4
    logs = "".join(path.read_text() for path in project.study.glob("trials/*/train.log"))
    seen = [json.loads(line) for line in logs.splitlines() if line.startswith("{")]
    assert {each["CUDA_VISIBLE_DEVICES"] for each in seen} == {"GPU-a", "GPU-b"}
    assert {each["TF_FORCE_GPU_ALLOW_GROWTH"] for each in seen} == {"true"}


def test_a_model_that_cannot_use_its_gpu_is_refused_or_takes_every_core(project):
    network = """
        import os
        from sweep.models.logreg import build

        with open("seen.txt", "a") as file:
            print(os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OMP_NUM_THREADS"], file=file)
    """
    project.write("net.py", network)
    project.sweep(model="net.py:build", data="digits", minimize="val_loss", epochs=1, trials=2)
    found = {"CUDA_VISIBLE_DEVICES": "GPU-absent", "SLURM_CPUS_ON_NODE": "2"}
    refusal = project.sweep(gpus=1, params={"lr": [0.1, 0.2]}).run(env=found, expect=2)
    assert "s.yaml:6: gpus:" in refusal and " 'tensorflow[and-cuda]'" in refusal
    (project.root / "seen.txt").unlink()
    assert project.sweep(gpus=None).run(env=found).count("trains on the CPU") == 1
    assert (project.root / "seen.txt").read_text().splitlines() == ["GPU-absent 2", " 1", " 1"]
    assert list(project.results.status) == ["complete"] * 2

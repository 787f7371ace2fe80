"""`nodes` across hosts: real tf.distribute on Dask, lost machines, and Slurm."""

import os
import signal
from contextlib import closing
from itertools import pairwise

from hosts import IMPATIENT, HostedProject, hosted_pair, hosted_project, two_hosts  # noqa: F401 (fixtures)
from ranks import (
    assert_equal_and_learning,
    assert_whole,
    example,
    held,
    hold,
    pids,
    run_example,
    sharded,
)
from slurm_site import jobs, slurm_host
from support import is_alive, wait_until

import sweep


def test_mirrored_workers_equal_one_process_whichever_rank_is_killed(project, pair):
    curves = run_example(project, "mirrored", cluster=pair[1])
    best = sweep.load(project.study).best
    assert (best.dir / "address-1").read_text() == "10.9.0.1"
    assert best.model().count_params() == 161
    plain = example("mirrored.py").replace("MultiWorkerMirroredStrategy", "get_strategy")
    (alone,) = run_example(project, "mirrored", plain, ["none"], nodes=1)
    assert_equal_and_learning(curves, alone)


def test_parameter_servers_learn_and_resume(project, pair):
    (losses,) = run_example(project, "servers", faults=["server"], cluster=pair[1])
    assert all(after < before / 2 for before, after in pairwise(losses))
    assert (sweep.load(project.study).best.dir / "address-2").read_text() == "10.9.0.1"


def test_a_cluster_that_is_too_small_is_waited_for(project, pair):
    run = sharded(project, nodes=4, workers=None, cluster=pair[1]).start()
    assert any("the cluster has 3 workers, and `nodes` is 4" in line for line in run.stdout)
    assert not project.events("start")


def test_a_rank_that_fails_for_want_of_a_lost_machine_uses_no_retry(tmp_path):
    body = (
        hold(2)
        + """
            if trial.rank == 0 and (HERE / "lost").exists() and once("raised"):
                raise ConnectionError("its peer has gone")
    """
    )
    with (
        two_hosts(tmp_path) as (near, cluster, workers),
        closing(HostedProject(tmp_path, near)) as project,
    ):
        run = sharded(project, body, cluster=cluster, retries=0).start(env=IMPATIENT)
        wait_until(lambda: len(held(project)) == 2)
        first = held(project)
        os.killpg(workers[1].pid, signal.SIGSTOP)
        (project.root / "lost").touch()
        wait_until(lambda: not any(map(is_alive, first)))
        os.killpg(workers[1].pid, signal.SIGCONT)
        project.finish(run)
        assert_whole(project, trials=1)
        assert [event["epoch"] for event in project.events("start")] == [0, 1]


def test_slurm_jobs_make_teams_and_more_than_the_cluster_has_is_refused(tmp_path):
    with slurm_host(tmp_path) as host, closing(HostedProject(tmp_path, host)) as project:
        job = {"cores": 1, "memory": "1GB", "scheduler_options": {"host": "127.0.0.1"}}
        body = "(trial.dir / f'job-{os.environ[\"SLURM_JOB_ID\"]}').touch()"
        sharded(project, body, cluster={"slurm": job}, workers=None, params={"x": [0, 1]})
        assert "Submitting 2 Slurm jobs" in project.run()
        assert_whole(project, trials=2)
        assert len(list(project.study.glob("trials/*/job-*"))) == 4
        wait_until(lambda: not any(map(is_alive, pids(project))), 10)
        refusal = project.sweep(nodes=5).run("--fresh", expect=2)
        assert "needs 5 jobs at once, with 5 cores, but Slurm has 4" in refusal
        wait_until(lambda: not jobs(host))


KERAS_FIT = """
import os
import keras, numpy as np, pytest, tensorflow as tf
import sweep

def train(trial):
    if trial.nodes > 1:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    elif trial.params["fault"] == "none":
        strategy = tf.distribute.get_strategy()
    else:
        # Its default, a ring of collectives, can stall between the CPUs of a busy machine.
        plainly = tf.distribute.ReductionToOneDevice()
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], plainly)
    x = np.random.randn(64, 8).astype("float32")
    with strategy.scope():
        model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.05, momentum=0.5), "mse")
    if trial.nodes > 1:
        with pytest.raises(ValueError, match="PerReplica"):  # once it does not, allow `nodes`
            model.fit(x, x.sum(1))
    sweep.keras.fit(trial, model, x, x.sum(1), batch_size=16, validation_split=0.25)

if "RANK" not in os.environ:
    tf.config.threading.set_inter_op_parallelism_threads(8)  # as a worker with two GPUs has
    two = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
"""


def test_keras_fit_mirrors_within_a_worker_and_is_refused_across_workers(project):
    alone, mirrored = run_example(
        project, "mirrored", KERAS_FIT, ["none", "chief"], nodes=1, workers=1
    )
    assert_equal_and_learning([mirrored], alone)
    refusal = project.sweep(nodes=2, workers=2).run("--fresh", expect=2)
    assert "sweep.keras.fit trains on one node" in refusal

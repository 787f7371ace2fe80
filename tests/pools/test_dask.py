"""Studies on real `dask scheduler` and `dask worker` processes."""

import json
import os
import signal
import sys
from contextlib import closing

import numpy
import pytest
from hosts import IMPATIENT, PATIENCE, WAITS, Host, HostedProject, joined
from support import is_alive, wait_until


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with closing(Host(tmp_path_factory.mktemp("host"))) as host:
        yield host


@pytest.fixture(scope="module")
def pair(host):
    """Two workers of two threads, one under a nanny, that have the same two GPUs."""
    scheduler, gpus = host.scheduler(port=8700), {"CUDA_VISIBLE_DEVICES": "4,5"}
    joined(
        host.worker(scheduler, "a", "--nthreads", 2, env=gpus),
        host.worker(scheduler, "b", "--nthreads", 2, "--no-nanny", env=gpus),
    )
    return {"dask": scheduler.address}


@pytest.fixture
def project(tmp_path, host):
    with closing(HostedProject(tmp_path, host)) as project:
        yield project


@pytest.fixture
def alone(tmp_path):
    """A project on a host of its own, for tests that break the cluster."""
    with closing(Host(tmp_path)) as host, closing(HostedProject(tmp_path, host)) as project:
        yield project


def test_crashes_timeouts_and_pruning_are_as_at_home_and_a_study_moves_both_ways(project, pair):
    body = """
        if x == 2 and epoch == 2 and once("crashed"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if x == 3:
            (HERE / f"hung-{os.getpid()}").touch()
            time.sleep(600)
        if x == 0:
            import multiprocessing
            with multiprocessing.get_context("fork").Pool(1) as pool:
                metrics["child"] = pool.apply(abs, [-1])
        metrics["at_home"] = Path.cwd() == HERE
        metrics["threads"] = int(os.environ["OMP_NUM_THREADS"])
        metrics["remote"] = "PLACE" in os.environ
    """
    scheduler = {"threshold": {"upper": 20}}
    project.counter(body, params={"x": [0, 1, 2, 9]}, scheduler=scheduler)
    project.sweep(cluster=pair, gpus=0).run()
    # Only the trial that hangs has a timeout, which a busy machine could make any other miss.
    project.sweep(params={"x": [0, 1, 2, 3, 9]}, timeout="2s").run()
    results = project.results.set_index("x")
    assert results.status.to_dict() == {
        **dict.fromkeys((0, 1, 2), "complete"),
        3: "failed",
        9: "pruned",
    }
    assert "timed out" in results.error[3] and results.epochs[9] == 1
    hung = [int(path.name.partition("-")[2]) for path in project.root.glob("hung-*")]
    wait_until(lambda: not any(map(is_alive, hung)), 10)
    assert results.child[0] == 1
    assert project.history[["at_home", "remote"]].eq(1).all(axis=None)
    assert set(project.history.threads) == {2}  # under the nanny too

    project.sweep(cluster=None, timeout=None, epochs=4).run()
    assert project.history.query("epoch == 4").remote.tolist() == [0, 0, 0]
    project.sweep(cluster=pair, epochs=5).run()
    assert project.history.query("epoch == 5").remote.tolist() == [1, 1, 1]
    assert len(set(project.trained())) == len(project.trained()) == len(project.history) == 16


def test_workers_on_one_host_split_its_gpus_and_stop_with_the_coordinator(project, pair):
    body = "os.environ['PLACE'] = os.environ['CUDA_VISIBLE_DEVICES']" + WAITS
    run = project.counter(body, cluster=pair, workers=None).start()
    writers = project.await_writers(run, 2)
    wait_until(lambda: len(project.events("epoch")) == 2)  # progress is live
    assert sorted(place for _, place in writers) == ["4", "5"]
    run.kill()
    wait_until(lambda: not any(is_alive(pid) for pid, _ in writers), 10)
    assert len(project.writers()) == 2

    project.finish(project.start())
    project.assert_whole(4)
    output = project.sweep(gpus=3, epochs=4).run(expect=2)
    assert "s.yaml:" in output and "more GPUs than the 2 that the Dask worker" in output


def test_a_stack_trains_remotely(project, pair):
    params = {"lr": [0.1, 0.03, 0.01, 0.003], "batch_size": 256}
    project.sweep(model="logreg", data="digits", maximize="val_accuracy", sampler="grid", epochs=2)
    project.sweep(params=params, workers=1, stack=4, gpus=0, cluster=pair).run()
    assert list(project.results.status) == ["complete"] * 4
    assert project.results.score.max() > 0.7
    kinds = [event["event"] for event in project.events()]
    assert kinds[: kinds.index("epoch")].count("start") == 4


def test_workers_may_join_late_be_retired_be_killed_or_freeze(alone):
    scheduler = alone.host.scheduler()
    alone.counter(WAITS, params={"x": [0]}, cluster={"dask": scheduler.address}, retries=0)
    run = alone.start(env=IMPATIENT)
    workers = {name: alone.host.worker(scheduler, name, "--no-nanny") for name in "abcd"}

    place = alone.await_writers(run, 1)[-1][1]
    joined(*workers.values())
    retire = f"Client({scheduler.address!r}).retire_workers(names=[{place!r}])"
    alone.host.call(sys.executable, "-c", f"from distributed import Client; {retire}")
    workers[alone.await_writers(run, 2)[-1][1]].kill()
    pid, place = alone.await_writers(run, 3)[-1]
    os.kill(workers[place].pid, signal.SIGSTOP)  # its worker goes on, unaware
    alone.await_writers(run, 4)
    assert not is_alive(pid)
    os.kill(workers[place].pid, signal.SIGCONT)

    assert alone.finish(run).count("did not answer") == 1  # only the frozen one is waited for
    alone.assert_whole(1)
    assert len({place for _, place in alone.writers()[0]}) == 4


def test_a_partition_moves_the_trial_and_a_lost_scheduler_ends_the_run(alone, tmp_path):
    near = alone.host
    with closing(Host(tmp_path)) as far:
        near.wire(far, "10.9.0.1", "10.9.0.2")
        scheduler = near.scheduler("10.9.0.1")
        far.worker(scheduler, "far", "--no-nanny", ip="10.9.0.2")
        # The silence outlasts the timeout, and must not count against it.
        alone.counter(WAITS, params={"x": [0]}, timeout=f"{PATIENCE - 1}s", retries=0)
        run = alone.sweep(cluster={"dask": scheduler.address}).start(env=IMPATIENT)
        ((cut_off, _),) = alone.await_writers(run, 1)
        far.call("ip", "link", "set", "wire", "down")
        near.worker(scheduler, "near", "--no-nanny", ip="10.9.0.1")
        pid, place = alone.await_writers(run, 2)[-1]
        assert place == "near" and not is_alive(cut_off)
        far.call("ip", "link", "set", "wire", "up")

        scheduler.kill()
        output = run.communicate(timeout=30)[0]
        assert run.returncode == 1 and "Lost the Dask scheduler" in output, output
        assert "Traceback" not in output
        wait_until(lambda: not is_alive(pid), 2 * PATIENCE)
    assert list(alone.results.status) == ["interrupted"]
    alone.finish(alone.sweep(cluster=None).start())
    alone.assert_whole(1)


def test_workers_that_differ_are_named_and_left_out(alone, tmp_path):
    host, scheduler = alone.host, alone.host.scheduler()
    alone.counter(cluster={"dask": scheduler.address})
    alone.study.mkdir(parents=True)
    alone.write("old/numpy-1.0.dist-info/METADATA", "Name: numpy\nVersion: 1.26.0\n")
    alone.write("bare/sweep.py", "")
    alone.write("other.py", "")
    hide = 'mount -t tmpfs none "$0/runs" && mount --bind "$0/other.py" "$0/train.py" && exec "$@"'
    apart = ("unshare", "-m", "sh", "-c", hide, tmp_path)
    inherited = os.environ.get("PYTHONPATH", "")
    old, bare = ({"PYTHONPATH": f"{tmp_path / name}:{inherited}"} for name in ("old", "bare"))
    joined(
        host.worker(scheduler, "apart", "--no-nanny", under=apart, env=old),
        host.worker(scheduler, "bare", "--no-nanny", env=bare),
    )
    output = alone.run(expect=1)
    assert "No Dask worker can train this study" in output and not alone.trained()
    (about_apart,) = (
        line for line in output.splitlines() if "left out" in line and "apart" in line
    )
    assert f"cannot see the study's folder {alone.study}" in about_apart
    assert f"sees another {tmp_path / 'train.py'}" in about_apart
    assert f"has numpy 1.26.0, not {numpy.__version__}" in about_apart
    assert "Dask worker bare at tcp://" in output and "cannot run sweep (ModuleNotFound" in output

    joined(host.worker(scheduler, "good", "--no-nanny"))
    assert alone.run().count("left out") == 2
    alone.assert_whole(4)


def test_a_client_with_tls_and_nannies_trains_a_closure_and_stays_usable(project):
    script = """
        import json, os, time
        import sweep
        from distributed import Client, LocalCluster

        def main(offset=10):
            def train(trial):
                return {"loss": trial.params["x"] + offset, "home": os.getpid() == home}

            home = os.getpid()
            options = {"host": "127.0.0.1", "security": True, "dashboard_address": "127.0.0.1:0"}
            with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
                keys = {"function": train, "minimize": "loss", "sampler": "grid", "dir": "runs/s"}
                study = sweep.run({**keys, "params": {"x": [1, 2]}}, client=client, quiet=True)
                scheduler, deadline = cluster.scheduler, time.monotonic() + 10
                queues = scheduler.extensions["queues"].queues
                while (scheduler.tasks or queues) and time.monotonic() < deadline:
                    time.sleep(0.02)
                left, later = [*scheduler.tasks, *queues], client.submit(abs, -3).result()
                print(json.dumps([list(study.results.score), left, later]))

        if __name__ == "__main__":
            main()
    """
    output = project.host.call(sys.executable, project.write("go.py", script), cwd=project.root)
    assert json.loads(output.splitlines()[-1]) == [[11, 12], [], 3]
    assert not project.results.home.any()


def test_a_trial_that_keeps_bringing_its_machine_down_fails_in_the_end(alone):
    scheduler = alone.host.scheduler()
    alone.host.worker(scheduler, "fragile")  # its nanny restarts it
    body = """
        if x == 0:
            import psutil
            dask_worker = psutil.Process().parent().parent()
            dask_worker.kill()
            time.sleep(600)
    """
    alone.counter(body, params={"x": [0, 1]}, retries=0, cluster={"dask": scheduler.address}).run()
    assert list(alone.results.status) == ["failed", "complete"]
    assert "lost 5 times without a new checkpoint" in alone.results.error[0]

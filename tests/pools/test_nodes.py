"""`nodes` on one machine, with trainers that need no framework."""

import json
import signal
import socket
from unittest.mock import Mock

import pytest
from ranks import assert_whole, held, hold, pids, sharded
from support import is_alive, wait_until

import sweep
from sweep.pools.resources import Resources
from sweep.pools.team import Team
from sweep.protocol import Assignment, Meeting
from sweep.worker.addresses import LOOPBACK, reserve_address

# Each rank keeps a total in a file of its own. A connection to the chief stands in for a
# collective: it breaks when its peer dies.
PROGRAM = """
import os, socket, sys, time
from pathlib import Path

folder, epochs, rank, port = Path(sys.argv[1]), *map(int, sys.argv[2:5])
assert rank == int(os.environ["RANK"])
file = folder / f"done-{rank}"
done = int(file.read_text()) if "--resume" in sys.argv else 0
if rank == 0:
    peer = socket.create_server(("127.0.0.1", port)).accept()[0]
while rank and (peer := socket.socket()).connect_ex(("127.0.0.1", port)):
    time.sleep(0.01)
for epoch in range(done + 1, epochs + 1):
    if rank == 1 and epoch == 3 and (fault := Path("fault")).exists():
        code = fault.read_text()
        fault.rename("faulted")
        peer.recv(1)  # by when the chief has saved and printed the epoch before
        exec(code)
    peer.send(b"x")
    assert peer.recv(1), "the peer has gone"
    with open("trained.txt", "a") as trained:
        trained.write(f"{rank} {epoch}\\n")
    file.write_text(str(epoch))
    print(f"epoch {epoch} loss={float(os.environ['X']) + rank + 1 / epoch}")
    time.sleep(0.1)
"""


def command(project, **keys):
    project.write("train.py", PROGRAM)
    words = "env X={x} python train.py {dir} {epochs} {rank} {env.MASTER_PORT}"
    defaults = {"minimize": "loss", "sampler": "grid", "epochs": 4, "params": {"x": [0]}}
    return project.sweep(
        command=words, resume_args="--resume", nodes=2, workers=2, **defaults | keys
    )


def test_ranks_are_introduced_and_only_the_chief_is_recorded(project):
    body = """
        print("I am rank", trial.rank)
        seen = {"pid": os.getpid(), "y": trial.suggest_float("y", 0, 1), "seed": trial.seed}
        (trial.dir / f"seen-{trial.rank}").write_text(json.dumps(seen | AT_IMPORT))
        (HERE / f"began-{trial.number}").touch()
        while not ((HERE / "began-0").exists() and (HERE / "began-1").exists()):
            time.sleep(0.02)  # since only trials that train at once need different ports
    """
    sharded(project, body, workers=5, sampler="random", trials=3).run()
    assert_whole(project, trials=3)
    ports, processes = [], set()
    for trial in sweep.load(project.study).top(3):
        seen = [json.loads((trial.dir / f"seen-{rank}").read_text()) for rank in (0, 1)]
        configs = [json.loads(each["TF_CONFIG"]) for each in seen]
        for rank, each in enumerate(seen):
            assert (each["RANK"], each["WORLD_SIZE"]) == (str(rank), "2")
            assert (each["MASTER_ADDR"], each["y"]) == (LOOPBACK, trial.params["y"])
            assert configs[rank]["task"] == {"type": "worker", "index": rank}
            processes.add(each["pid"])
        assert configs[0]["cluster"] == configs[1]["cluster"]
        assert all(seen[0][key] == seen[1][key] for key in ("MASTER_PORT", "seed"))
        places = [place.split(":") for place in configs[0]["cluster"]["worker"]]
        assert {host for host, _ in places} == {LOOPBACK}
        ports += [seen[0]["MASTER_PORT"], *(port for _, port in places)] * (trial.number < 2)
        assert set((trial.dir / "train.log").read_text().splitlines()) == {"I am rank 0"}
        assert set((trial.dir / "train-rank-1.log").read_text().splitlines()) == {"I am rank 1"}
        assert sorted(path.name for path in trial.checkpoint.glob("part*")) == ["part-0", "part-1"]
    assert len(set(ports)) == len(processes) == 6
    assert len(project.events("suggest")) == 3
    assert "this study was made with nodes 2, not 1" in project.sweep(nodes=1).run(expect=2)


def test_a_reserved_port_can_be_bound_and_is_not_given_again(monkeypatch):
    first = reserve_address(LOOPBACK)
    monkeypatch.setattr("sweep.worker.addresses._PORTS", range(first.port, first.port + 1))
    with pytest.raises(sweep.SweepError, match="No port"):
        reserve_address(LOOPBACK)
    with socket.socket() as framework:
        framework.bind((LOOPBACK, first.port))


@pytest.mark.parametrize(
    "scheduler", ["asha", {"threshold": {"upper": 3}}, {"pbt": {"interval": 1}}], ids=str
)
def test_every_rank_pauses_stops_and_copies_at_the_same_epoch(project, scheduler):
    # Rank 1's own loss is always 100 more, and its clock decides nothing.
    keys = {"sampler": "random", "trials": 4, "params": {"x": {"float": [-2, 4]}}}
    sharded(project, scheduler=scheduler, checkpoints={"every": "1ms"}, workers=4, **keys).run()
    by_rank = [sorted(row[:2] for row in project.trained() if row[2] == rank) for rank in (0, 1)]
    assert by_rank[0] == by_rank[1] and len(set(by_rank[0])) == len(by_rank[0])
    assert set(project.results.status) & {"paused", "pruned"}
    assert set(project.results.status) <= {"paused", "pruned", "complete"}
    assert (project.history.total == project.history.epoch).all()


def test_stopping_a_trial_ends_every_rank_at_one_epoch(project):
    run = sharded(project, "time.sleep(0.01)", epochs=10**6).start()
    wait_until(lambda: project.events("epoch"))
    project.cli("stop", project.study, 0)
    run.wait(60)
    (last,) = project.results.epochs
    assert list(project.results.status) == ["pruned"]
    assert sorted(project.trained())[-2:] == [(0, last, 0), (0, last, 1)]


def test_a_rank_that_dies_in_a_save_leaves_no_checkpoint_and_uses_a_retry(project):
    saving = "trial.rank and epoch == 2 and once('killed') and os.kill(os.getpid(), 9)"
    output = sharded(project, saving=saving).run()
    assert "its worker of rank 1 died of Killed" in output
    assert [event["epoch"] for event in project.events("start")] == [0, 1]
    assert [event.get("crashed") for event in project.events("end")] == [True, None]
    assert_whole(project, trials=1)
    assert not list(project.study.glob("trials/*/.attempt*"))


def test_ranks_that_save_one_name_each_get_their_own_back(project):
    code = """
        def train(trial):
            rank = str(trial.rank)
            files = {"state/own": rank * (9 - trial.rank), "same": "s", f"state/only-{rank}": rank}

            def save(folder):
                (folder / "state").mkdir(exist_ok=True)
                for name, text in files.items():
                    (folder / name).write_text(text)
                (folder.parent / f"shared-{rank}").write_text(rank)

            for epoch in trial.epochs():
                if epoch > 1:
                    others = {f"{name}-1": "1" for name in ("state/only", "shared")}
                    for name, text in (files | others | {"state/only-0": "0"}).items():
                        assert (trial.checkpoint / name).read_text() == text
                trial.report(1 / epoch, save=save)
    """
    sharded(project, epochs=2).write("train.py", code)
    project.run()
    project.run("--epochs", 3)
    assert [event["epoch"] for event in project.events("start")] == [0, 2]
    best = sweep.load(project.study).best
    assert best.score == 1 / 3 and (best.checkpoint / "state/own").read_text() == "0" * 9
    assert len(list(best.checkpoint.rglob("same"))) == 1


def test_faults_end_every_rank_and_name_the_one_at_fault(project):
    body = """
        if epoch == 2 and trial.rank == 1:
            if x == 0:
                raise ValueError("only here")
            if x == 1:
                return
            if x == 2:
                continue
        if epoch == 2 and (x == 3 or (x, trial.rank) == (0, 0)):
            time.sleep(600)  # as in a collective
        if epoch == 2 and x == 4 and trial.rank == 0:
            metrics["loss"] = float("nan")
    """
    sharded(project, body, params={"x": [0, 1, 2, 4, 5]}, workers=4).run()
    project.sweep(params={"x": [0, 1, 2, 3, 4, 5]}, timeout="1s").run()
    results = project.results.set_index("x").sort_index()
    assert list(results.status) == ["failed"] * 4 + ["diverged", "complete"]
    assert results.error[0].startswith("rank 1: ValueError: only here")
    assert "rank 0 reported epoch 2, but rank 1 had ended" in results.error[1]
    assert "but rank 1 ended epoch 2 without a report" in results.error[2]
    assert "timed out" in results.error[3]
    wait_until(lambda: not any(map(is_alive, pids(project))), 10)
    assert "== rank 1 ==\nTraceback" in project.cli("logs", project.study, 0)


# `barrier` stands in for a collective, which fails when the other rank's function has ended.
COLLECTIVE = """
import os, socket, time

def train(trial):
    address = ("127.0.0.1", int(os.environ["MASTER_PORT"]))
    if trial.rank == 0:
        peer = socket.create_server(address).accept()[0]
    while trial.rank and (peer := socket.socket()).connect_ex(address):
        time.sleep(0.01)

    def barrier(word=False):
        peer.send(bytes([word]))
        return peer.recv(1)[0] or word

    def report(epoch):
        trial.report(trial.params["x"] + 1 / epoch, save=lambda folder: barrier())

    trial.checkpoint
    with peer:
BODY
"""
ENDINGS = {
    "tests after a pause": """
        for epoch in trial.epochs():
            report(epoch)
        if trial.rank == 0:
            trial.report({"test": 1})
        barrier()
    """,
    "reports after the last epoch": """
        for epoch in range(trial.epoch + 1, 3):
            report(epoch)
        if trial.rank == 0:
            trial.report({"loss": 9})
        barrier()
    """,
    "tells the others to stop": """
        while not barrier(trial.rank == 0 and trial.stopping):
            report(trial.epoch + 1)
    """,
}


def collective(project, body, **keys):
    sharded(project, epochs=2, **keys).write("train.py", COLLECTIVE.replace("BODY", body))
    return project


@pytest.mark.parametrize("ending", ENDINGS)
def test_stopping_one_rank_before_a_collective_does_not_fail_the_trial(project, ending):
    scheduler = {"asha": {"reduction_factor": 2}}
    collective(project, ENDINGS[ending], params={"x": [0, 1]}, scheduler=scheduler).run()
    results = project.results.sort_values("x")
    assert (list(results.status), list(results.loss)) == (["complete", "paused"], [0.5, 2])


def test_a_rank_that_returns_early_is_named_before_the_errors_that_it_causes(project):
    collective(project, "        trial.rank and barrier()").run(expect=1)
    assert project.results.error[0].startswith("rank 0 ended before the others; rank 1: ")


def test_a_rank_that_cannot_import_is_named(project):
    sharded(project).write("train.py", "import os\ntrain = [print][int(os.environ['RANK'])]")
    assert "rank 1: cannot import train.py: IndexError" in project.run(expect=2)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_long_wait_by_any_rank_is_noted(monkeypatch, rank):
    team = Team(Mock(), [0, 1], Mock(parameter_servers=0))
    team.send(Mock(Assignment, trials=[Mock()]))
    team.hear(rank, Meeting("had saved its part", None, []))
    team.review()
    assert not team.said
    monkeypatch.setattr("sweep.pools.team._PATIENCE_SECONDS", -1)
    team.review()
    assert "has waited two minutes" in str(team.said)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_end_of_a_run_ends_every_rank_and_the_next_goes_on(project, how):
    run = sharded(project, hold(2)).start()
    wait_until(lambda: len(held(project)) == 2)
    run.send_signal(how)
    run.wait(60)
    wait_until(lambda: not any(map(is_alive, pids(project))), 10)
    (project.root / "go").touch()
    project.run()
    assert_whole(project, trials=1)
    assert not any(event.get("crashed") for event in project.events("end"))


def test_ctrl_c_has_every_rank_save_the_same_epoch(project):
    keys = {"epochs": 10**6, "checkpoints": {"every": 10**6}, "score": "last"}
    run = sharded(project, "time.sleep(0.01)", **keys).start()
    wait_until(lambda: project.events("epoch"))
    run.send_signal(signal.SIGINT)
    run.wait(60)
    (end,), (saved,) = project.events("end"), project.study.glob("trials/*/checkpoints/*")
    assert end["status"] == "interrupted" and end["saved"] == project.trained()[-1][1]
    assert [int((saved / f"part-{rank}").read_text()) for rank in (0, 1)] == [
        end["saved"],
        2 * end["saved"],
    ]


@pytest.mark.parametrize("loads", [True, False])
def test_a_function_that_must_be_called_again_gets_new_processes(project, loads):
    code = f"""
        import os
        from pathlib import Path

        def train(trial):
            assert not os.environ.get("CALLED")
            os.environ["CALLED"] = "once"
            {"trial.checkpoint" * loads}
            for epoch in trial.epochs():
                loss = 1 / epoch
                trial.report(loss, save=None if trial.rank else lambda folder: None)
                if epoch == {2 + loads} and trial.rank == 0 and not Path("killed").exists():
                    Path("killed").touch()
                    os.kill(os.getpid(), 9)
            if trial.rank == 0:
                trial.report({{"test": 7}})
            return loss / 2
    """
    sharded(project).write("train.py", code)
    output = project.run()
    assert ("started again from epoch 1" in output) != loads
    assert [event["epoch"] for event in project.events("start")][-1] == (2 if loads else 0)
    best = sweep.load(project.study).best
    assert (best.status, best.score, list(project.results.test)) == ("complete", 1 / 6, [7])


def test_a_command_pauses_and_resumes_at_every_rank(project):
    scheduler = {"asha": {"reduction_factor": 2}}
    command(project, params={"x": [0, 1]}, scheduler=scheduler).run()
    by_rank = [sorted(epoch for at, epoch in project.trained() if at == rank) for rank in (0, 1)]
    assert by_rank[0] == by_rank[1] == sorted(project.history.epoch)
    assert len(project.events("start")) > 2 and project.history.loss.max() == 2
    assert "loss=2.0" in (sweep.load(project.study)[0].dir / "train-rank-1.log").read_text()


def test_a_pruned_command_is_not_failed_by_the_ranks_that_it_leaves(project):
    command(project, params={"x": [5]}, epochs=999, scheduler={"threshold": {"upper": 3}}).run()
    assert list(project.results.status) == ["pruned"] and len(project.trained()) < 999


def test_a_commands_rank_that_is_killed_as_it_resumes_costs_a_retry_and_no_epoch(project):
    again = "Path('fault').write_text('os.kill(os.getpid(), 9)'); os.kill(os.getpid(), 9)"
    command(project, retries=2).write("fault", again)
    output = project.run()
    assert output.count("rank 1: the command died of Killed") == 2
    assert sorted(project.trained()) == [(rank, n) for rank in (0, 1) for n in (1, 2, 3, 4)]
    assert list(project.results.status) == ["complete"] and len(project.history) == 4


def test_a_commands_error_is_shown_with_its_rank(project):
    command(project).write("fault", "raise KeyError('only here')")
    project.run(expect=1)
    assert "rank 1: the command exited with status 1: KeyError" in project.results.error[0]


def test_a_command_that_cannot_resume_starts_again_at_every_rank(project):
    command(project).write(
        "fault", "[open(f, 'w') for f in list(folder.glob('done-*'))]; os.abort()"
    )
    assert "started again from epoch 1: it could not resume" in project.run()
    assert list(project.results.status) == ["complete"] and len(project.history) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"nodes": 3}, "needs 3 workers at once, but `workers` is 2"),
        ({"nodes": 5000, "workers": None}, "`workers: 5000` to have them share"),
        ({"parameter_servers": 1}, "Use `nodes: 3`"),
        ({"function": None, "model": "logreg", "data": "digits"}, "a model trains on one worker"),
    ],
)
def test_what_cannot_be_had_is_refused(project, keys, message):
    with pytest.raises(sweep.InputError, match=message):
        sweep.run(sharded(project).sweep(**keys).root / "s.yaml")
    assert not project.study.exists()


@pytest.mark.parametrize(
    ("nodes", "gpus", "threads"), [(1, "0", "1"), (2, "", "8"), (1, "01", "8")]
)
def test_tensorflow_has_threads_to_spare_wherever_it_has_collectives(nodes, gpus, threads):
    assert Resources(1, 1, (tuple(gpus),)).defaults(nodes)["TF_NUM_INTEROP_THREADS"] == threads


def test_debug_trains_as_the_only_rank(project):
    body = "assert (trial.nodes, AT_IMPORT['WORLD_SIZE']) == (1, '1')"
    assert "ended as complete" in sharded(project, body).run("--debug")

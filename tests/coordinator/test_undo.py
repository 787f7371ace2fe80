"""Edits undo: going back to a file gives the results and the model that it gave before."""

import random
import signal

import pytest
from support import wait_until

import sweep

FIRST = {"sampler": "random", "trials": 4, "epochs": 4, "params": {"x": {"float": [0, 3]}}}
EDITS = {
    "epochs": [1, 2, 6, 9],
    "trials": [1, 2, 7],
    "repeats": [2, 3],
    "score": ["last"],
    "minimize": ["total"],
    "sampler": ["auto"],
    "scheduler": ["asha", "median", None],
    "params": [{"x": {"float": [2, 3]}}, {"x": {"float": [0, 9]}}, {"x": [1, 2]}],
    "checkpoints": [{"top": 1}, {"keep": 1}, {"top": 1, "keep": 1, "every": 3}],
    "start_with": [[{"x": 2}]],
}


def run(project, **keys):
    project.sweep(**keys)
    return sweep.run(project.root / "s.yaml", dir=project.study, quiet=True)


def outcome(study):
    tables = (study.results, study.history)
    counted, history = (each[each["current"]] if "current" in each else each for each in tables)
    rows = counted[["trial", "status", "score", "best_epoch", "epochs"]].values.tolist()
    history = history[history["trial"].isin(counted["trial"])]
    model = (study.best.checkpoint / "total").read_text()
    return rows, history[["trial", "epoch", "total"]].values.tolist(), study.best.number, model


@pytest.mark.parametrize("seed", range(8))
def test_any_chain_of_edits_undoes(project, seed):
    chance = random.Random(seed)
    project.counter(**FIRST, scheduler=chance.choice([None, "asha"]), workers=1)
    first_keys, first = project.keys, outcome(run(project))
    for _ in range(4):
        edit = {key: chance.choice(EDITS[key]) for key in chance.sample(sorted(EDITS), 2)}
        if {**project.keys, **edit}["epochs"] < 3:
            edit["scheduler"] = None
        study = run(project, **edit)
        complete = [t for t in study if t.status == "complete" and t.record.current]
        assert {trial.epochs for trial in complete} == {project.keys["epochs"]}
    trained, project.keys = project.trained(), first_keys
    assert outcome(run(project)) == first
    assert project.trained() == trained


def test_an_extension_that_is_interrupted_or_fails_costs_only_itself(project):
    body = """
        if epoch == 5 and x == 1: raise ValueError("too long")
        if epoch == 6 and x == 2 and once("waiting"): time.sleep(60)
    """
    first = outcome(run(project.counter(body, workers=1)))
    process = project.start("run", "s.yaml", "--epochs", 8)
    wait_until((project.root / "waiting").exists)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert "trial 1 could not go on to epoch 8" in project.run("--epochs", 8)
    assert list(project.results["epochs"]) == [8, 3, 8, 8]
    assert outcome(run(project)) == first
    project.run("--epochs", 4)
    assert "Trying 1 failed trial again" in project.run("--epochs", 8, "--retry-failed")


def test_a_program_that_overwrites_its_model_still_has_the_one_that_won(project):
    project.write(
        "train.py",
        """
        import pathlib, sys
        for epoch in range(1, int(sys.argv[1]) + 1):
            pathlib.Path(sys.argv[2], "model").write_text(str(epoch))
            print(f"epoch={epoch} loss={1 / epoch}")
        """,
    )
    run(project, command="python train.py {epochs} {dir}", minimize="loss", trials=1, epochs=2)
    run(project, epochs=5)
    assert run(project, epochs=2).best.score == 0.5
    models = {path.read_text(): path for path in project.study.rglob("model")}
    assert str(models["2"].parent.relative_to(project.root)) in project.cli("best", "s.yaml")


def test_top_frees_paused_trials_and_says_so(project):
    keys = {"scheduler": "asha", "epochs": 9, "params": {"x": list(range(9))}, "workers": 1}
    assert "checkpoints of 8 trials" in project.counter(checkpoints={"top": 1}, **keys).run()
    assert len({path.parent for path in project.study.glob("trials/*/checkpoints/*")}) == 1


def test_top_is_refused_for_a_command(project):
    project.sweep(command="echo loss=1", minimize="loss", trials=1, checkpoints={"top": 1})
    assert "checkpoints.top" in project.run(expect=2)

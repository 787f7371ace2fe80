"""Every kind of trainer keeps the same promises.

Each trains one weight with momentum, so the right history is known, and a resume that loses the
weight, the optimizer or the epoch shows in it.
"""

import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import Project, is_alive, wait_until

GOOD, BAD = 0.02, 0.001
SCRIPT = {
    "command": "python plain.py --lr {lr} --fault {fault} --max_epochs {epochs} --out {dir}",
    "resume_args": "--load {dir}",
}
KINDS = {
    "model": {"model": "network.py:build", "data": "network.py:load"},
    "function": {"function": "plain.py:train"},
    "fit": {"function": "network.py:train", "preload": ["keras"]},
    "command": SCRIPT,
    "preloaded": {**SCRIPT, "preload": ["argparse"]},
}


def right_losses(lr, epochs):
    weight = velocity = 0
    losses = []
    for _ in range(epochs):
        velocity = 0.5 * velocity - lr * 2 * (weight - 1)
        weight += velocity
        losses.append((weight - 1) ** 2)
    return pytest.approx(losses, rel=1e-5)


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


def set_up(kind, folder):
    shutil.copytree(Path(__file__).parent / "samples", folder, dirs_exist_ok=True)
    return Project(folder).sweep(**KINDS[kind], minimize="val_loss", sampler="grid", workers=1)


def space(kind, rates, faults):
    fixed = {"optimizer": "momentum", "momentum": 0.5} if kind == "model" else {}
    return {"lr": rates, "fault": {"choice": faults, "when": {"lr": GOOD}}, **fixed}


def trials_of(project):
    """By fault, or by rate for those with none, each with its history and the epochs it trained."""
    lines = [line.split() for line in (project.root / "trained.txt").read_text().splitlines()]
    history, trials = project.history, {}
    for row in project.results.itertuples():
        own = history[history.trial == row.trial]
        trials[row.fault if row.lr == GOOD else row.lr] = SimpleNamespace(
            **row._asdict(),
            numbers=list(own.epoch),
            losses=list(own.val_loss),
            trained=[int(epoch) for fault, epoch in lines if fault == row.fault],
        )
    return trials


@pytest.fixture(scope="module")
def eventful(kind, tmp_path_factory):
    """A run that is killed in its fourth trial, goes on with more epochs, and gains a trial."""
    faults = ["calm", "nan", "crash", "stall"]
    with closing(set_up(kind, tmp_path_factory.mktemp(kind))) as project:
        pruner = {"median": {"n_startup_trials": 1, "n_warmup_steps": 0}}
        project.sweep(epochs=4, scheduler=pruner, params=space(kind, [GOOD, BAD], faults))
        run, marker = project.start(), project.root / "stall.pid"
        wait_until(lambda: run.poll() is not None or (marker.exists() and marker.read_text()))
        assert run.poll() is None, run.stdout.read()
        wait_until(lambda: [e for e in project.events("epoch") if e["trial"] == 3])
        run.kill()
        wait_until(lambda: not is_alive(int(marker.read_text())), 10)
        project.sweep(epochs=6).run()
        project.sweep(timeout="1s", params=space(kind, [GOOD, BAD], [*faults, "hang"])).run()
        return SimpleNamespace(root=project.root, trials=trials_of(project))


def assert_whole(trial):
    assert (trial.status, trial.numbers) == ("complete", [1, 2, 3, 4, 5, 6])
    assert trial.losses == right_losses(GOOD, 6)
    assert trial.trained == [1, 2, 3, 4, 5, 6]


def test_resume(eventful):
    assert_whole(eventful.trials["stall"])


def test_extend(eventful):
    assert_whole(eventful.trials["calm"])


def test_crash(eventful):
    assert (eventful.root / "crash.pid").exists()
    assert_whole(eventful.trials["crash"])


def test_prune(eventful):
    trial = eventful.trials[BAD]
    assert (trial.status, trial.numbers) == ("pruned", [1])
    assert trial.losses == right_losses(BAD, 1)


def test_nan(eventful):
    trial = eventful.trials["nan"]
    assert (trial.status, trial.numbers) == ("diverged", [1, 2, 3])
    assert trial.score != trial.score


def test_timeout(eventful):
    trial = eventful.trials["hang"]
    assert trial.status == "failed"
    assert "timed out" in trial.error
    # On a busy machine, the time may run out before a network has been traced.
    for marker in eventful.root.glob("hang.pid"):
        wait_until(lambda marker=marker: not is_alive(int(marker.read_text())), 10)


def test_pause(kind, tmp_path):
    with closing(set_up(kind, tmp_path)) as project:
        scheduler = {"asha": {"min_resource": 2}}
        params = space(kind, [BAD, 2 * BAD, GOOD], ["calm"])
        project.sweep(epochs=6, scheduler=scheduler, params=params).run()
        trials = trials_of(project)
        starts = [e["epoch"] for e in project.events("start") if e["trial"] == trials["calm"].trial]
    assert_whole(trials["calm"])
    assert starts == [0, 2]
    for rate in (BAD, 2 * BAD):
        assert (trials[rate].status, trials[rate].losses) == ("paused", right_losses(rate, 2))

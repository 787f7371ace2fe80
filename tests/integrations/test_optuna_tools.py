"""`to_optuna`, `export --optuna`, `dashboard`, and a study in a notebook."""

import json
import math
import signal
from contextlib import closing
from urllib.request import ProxyHandler, build_opener

import optuna
import psutil
import pytest
from made_studies import HOSTILE, add_trial, begin, make_study
from support import wait_until

import sweep
from sweep.errors import InputError, SweepError
from sweep.store.journal import Journal

SPACE = {
    "lr": {"float": [1e-3, 1], "log": True},
    "opt": ["sgd", HOSTILE],
    "mixed": [1, True, [2, 3]],
    "units": {"int": [8, 64], "step": 8, "when": {"opt": "sgd"}},
}


def loss(params, epoch, _):
    return math.nan if params["lr"] > 0.3 else params["lr"] + 1 / epoch


@pytest.fixture
def study(project):
    return make_study(project.study, loss, trials=20, epochs=3, params=SPACE)


def test_the_copy_agrees_and_optuna_can_plot_it(study):
    copy = study.to_optuna()
    assert (copy.best_trial.number, copy.best_value) == (study.best.number, study.best.score)
    for ours, theirs in zip(study, copy.trials, strict=True):
        assert theirs.params == {**ours.params, "mixed": theirs.params["mixed"]}
        assert repr(json.loads(theirs.params["mixed"])) == repr(ours.params["mixed"])
        assert theirs.state.name == {"complete": "COMPLETE", "diverged": "FAIL"}[ours.status]
    assert list(copy.best_trial.intermediate_values.values()) == list(study.best.history.loss)
    assert optuna.visualization.plot_slice(copy).data


def test_trials_outside_an_edited_space_are_kept_but_never_best(study):
    with closing(Journal(study.paths.journal)) as journal:
        begin(journal, trials=20, epochs=3, params={**SPACE, "lr": {"float": [0.05, 1]}})
        journal.flush()
    edited = sweep.load(study.dir)
    copy = edited.to_optuna()
    assert copy.best_trial.number == edited.best.number != study.best.number
    assert copy.trials[study.best.number].user_attrs["params"] == study.best.params


def test_several_objectives(tmp_path):
    def metrics(params, *_):
        return {"loss": params["x"], "size": params["x"] % 3}

    study = make_study(tmp_path, metrics, maximize="size", params={"x": [0, 1, 2, 3, 4]})
    assert sorted(trial.number for trial in study.to_optuna().best_trials) == [0, 1, 2]


def test_export_replaces_its_own_copy_and_nothing_else(project, study):
    url = f"sqlite:///{project.root}/optuna.db"
    assert "Copied 20 trials" in project.cli("export", "runs/s", "--optuna", url)
    copy = study.to_optuna(url)
    assert (len(copy.trials), copy.best_value) == (20, study.best.score)
    copy.tell(copy.ask(), 0.0)
    with pytest.raises(InputError, match="left untouched"):
        study.to_optuna(url)
    assert len(optuna.load_study(study_name="s", storage=url).trials) == 21


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("optuna.db", "not a storage URL"),
        ("nonsense://me:hunter2@/x", "not a storage URL"),
        ("sqlite:///{}/missing/optuna.db", "unable to open"),
    ],
)
def test_a_bad_storage(study, url, message):
    with pytest.raises(SweepError, match=message) as caught:
        study.to_optuna(url.format(study.dir))
    assert "hunter2" not in str(caught.value)


def test_the_real_dashboard_follows_the_study_on_loopback(project, study):
    def get(path):
        with closing(
            build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}")
        ) as reply:
            return reply.read()

    process = project.start("dashboard", "runs/s", "--port", 0)
    address = process.stdout.readline().split()[1]
    ((host, port),) = [c.laddr for c in psutil.Process(process.pid).net_connections()]
    assert address == f"http://127.0.0.1:{port}/dashboard/studies/0"
    assert host == "127.0.0.1"
    assert b"Optuna Dashboard" in get("/dashboard/studies/0")
    detail = json.loads(get("/api/studies/0"))
    assert (len(detail["trials"]), detail["best_trials"][0]["number"]) == (20, study.best.number)
    assert json.loads(get("/api/studies/0/param_importances"))["param_importances"][0]
    assert "Give another --port" in project.cli("dashboard", "runs/s", "--port", port, expect=2)

    with closing(Journal(study.paths.journal)) as journal:
        add_trial(journal, {"lr": 0.01, "opt": HOSTILE, "mixed": 1}, loss)
        journal.flush()
    wait_until(lambda: len(json.loads(get("/api/studies/0"))["trials"]) == 21, 30)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=30)[0], process.returncode) == ("", 0)


def test_a_notebook_shows_the_leaders_as_text(study, tmp_path):
    html = study._repr_html_()
    assert "minimize loss" in html
    assert f"<td>{study.best.number}</td><td>complete</td><td>{study.best.score:.5g}</td>" in html
    assert "&lt;img" in html
    assert "<img" not in html
    empty = make_study(tmp_path / "empty", None, params={"x": [1]})
    assert "No trial has a score yet" in empty._repr_html_()

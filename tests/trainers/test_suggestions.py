"""Optuna objectives, which ask for their parameters as they run."""

import json

import pytest
from support import wait_until

import sweep
from sweep.search.samplers.branches import Branches
from sweep.spec.suggested import domain_from
from sweep.views.following import read_log

BRANCHES = """
import math

def objective(trial):
    x = trial.suggest_float("x", 1, 5)
    y = trial.suggest_float("y", 0, x)
    assert trial.suggest_float("x", 1, 5) == x
    shape = trial.suggest_categorical("shape", [math.sin, (1, 2)])
    if shape == (1, 2):
        trial.suggest_int("n", 2, 10, step=4)
    else:
        assert shape is math.sin
    trial.set_user_attr("sum", x + y)
    return (x - 2) ** 2 + (y - 1) ** 2
"""


def objective(project, source, **keys):
    project.write("o.py", source)
    return project.sweep(**{"function": "o.py:objective", "minimize": "loss", "workers": 1} | keys)


def folders(project):
    return {f"trials/{path.name}" for path in (project.study / "trials").iterdir()}


def test_an_objective_gets_folders_columns_a_report_and_a_sampler_that_learns(project):
    assert "becomes 12 trials" in objective(project, BRANCHES, trials=12).cli("check", "s.yaml")
    project.run()
    assert "exhausted" not in project.run("--trials=40")
    results = project.results
    assert list(results.status) == ["complete"] * 40
    assert (results.y <= results.x).all() and (results["sum"] == results.x + results.y).all()
    assert set(results.n.dropna()) <= {2, 6, 10}
    assert (results.n.isna() == (results["shape"] == "sin")).all()
    assert results.score[25:].median() < 0.2  # at random it is above 2
    assert folders(project) == set(results.dir)
    best = sweep.load(project.study).best
    assert best.dir.name.startswith(f"x={best.params['x']:.4g},y=")
    assert json.loads((best.dir / "params.json").read_text()) == best.params
    assert best.user_attrs == {"sum": best.params["x"] + best.params["y"]}
    project.cli("report", "s.yaml")
    assert '"name":"y"' in (project.study / "report.html").read_text().replace('": "', '":"')


def test_declared_parameters_override_and_folds_share_their_values(project):
    source = """
    def objective(trial):
        a, b = trial.suggest_int("a", 50, 60), trial.suggest_int("b", 50, 60)
        return a + b, trial.suggest_float("c", 0, 1)
    """
    objective(project, source, trials=6, folds=2, workers=2, sampler="random", maximize="gain")
    project.sweep(params={"a": [1, 2], "b": [1, 2]}, constraints=["a < b"]).run()
    results = project.results
    assert set(results.loss) == {3} and (results.gain == results.c).all()
    assert list(results.groupby("c").size()) == [2] * 6
    assert "Declare that" in project.sweep(sampler="grid").run("--fresh", expect=2)


def test_a_kill_gives_the_same_values_and_a_kept_path_still_works(project):
    source = """
    import os, psutil, time
    from pathlib import Path

    def objective(trial):
        x = trial.suggest_float("x", 0, 1) + trial.suggest_float(f"new{trial.number}", 0, 1)
        with open("seen.txt", "a") as file:
            print(trial.number, x, trial.id, file=file)
        (trial.dir / "model").write_text(repr(x))
        trial.set_user_attr("model", str(trial.dir / "model"))
        if trial.number == 2 and not os.path.exists("killed"):
            os.mkdir("killed")
            next(p for p in psutil.Process().parents()[::-1] if "s.yaml" in p.cmdline()).kill()
            time.sleep(60)
        return x
    """
    objective(project, source, trials=4).run(expect=-9)
    # As if the kill had come between moving a folder and saying so.
    journal = project.study / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(line for line in lines if '"rename"' not in line))
    assert "deleted" not in project.run()
    seen = (project.root / "seen.txt").read_text().splitlines()
    assert (len(seen), len(set(seen))) == (5, 4)
    for row in project.results.itertuples():
        assert row.dir.startswith("trials/x=")
        assert float((project.root / row.model).read_text()) == row.score


def test_schedulers_prune_through_should_prune_and_the_returned_value_is_the_score(project):
    source = """
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        assert trial.study.direction == optuna.study.StudyDirection.MINIMIZE
        if trial.number == 3:
            raise optuna.TrialPruned
        for step in (0, 4, 4, 8, 12):
            trial.report(x, step) if step else trial.report(value=x, step=step)
            if trial.should_prune():
                trial.set_user_attr("told", True)
                raise optuna.TrialPruned
        return 10 + x
    """
    for scheduler in ("asha", "median"):
        objective(project, source, trials=14, epochs=9, scheduler=scheduler, sampler="random")
        project.run("--fresh")
        results = project.results
        assert set(results.status) == {"complete", "pruned"} and results.status[3] == "pruned"
        assert results.drop(3).query("status == 'pruned'").told.eq(True).all()
        complete = results.query("status == 'complete'")
        assert (complete.score == 10 + complete.x).all()
        assert list(project.history.query("trial == 0").epoch) == [1, 5, 9, 13]
        assert sweep.load(project.study).best.score == complete.score.min()


def test_a_log_is_followed_into_the_renamed_folder(project):
    source = """
    import os, time

    def objective(trial):
        print(trial.suggest_int("x", 0, 9), flush=True)
        while not os.path.exists("go" if trial.number == 0 else "end"):
            time.sleep(0.02)
        print("last")
        return 0
    """
    run = objective(project, source, trials=2).start()
    wait_until(lambda: project.events("suggest"))
    pieces = read_log(sweep.load(project.study)[0], follow=True)
    next(pieces)
    (project.root / "go").touch()
    wait_until(lambda: project.events("rename"))
    assert "".join(pieces).endswith("last\n")
    (project.root / "end").touch()
    assert run.wait() == 0


@pytest.mark.parametrize("sampler", ["auto", "tpe", "cmaes"])
def test_a_branch_is_not_trained_again_for_values_that_it_never_reads(project, sampler):
    source = """
    def objective(trial):
        if trial.suggest_categorical("kind", ["tree", "net"]) == "tree":
            return 0.3 + trial.suggest_int("depth", 1, 3) / 10
        layers = trial.suggest_int("layers", 1, 2)
        return sum(5 * abs(trial.suggest_float(f"x{n}", 0, 1) - 0.37) for n in range(layers))
    """
    objective(project, source, trials=20, sampler=sampler).run()
    project.run("--trials=40")
    results = project.results
    assert list(results.status) == ["complete"] * 40
    assert (results.kind == "tree").sum() <= 6  # it has three configurations
    assert sampler != "auto" or results.score.min() < 0.05


@pytest.mark.parametrize("sampler", ["auto", "tpe"])
def test_a_range_that_depends_on_another_value_does_not_repeat_configurations(project, sampler):
    source = """
    def objective(trial):
        layers = trial.suggest_int("layers", 1, 20)
        return (layers - 7) ** 2 + (trial.suggest_int("frozen", 1, layers) - 3) ** 2
    """
    objective(project, source, trials=25, sampler=sampler).run()
    project.run("--trials=50")
    results = project.results
    # The first trials are drawn before any range is known, and so may coincide.
    assert len(results[["layers", "frozen"]].drop_duplicates()) >= 48
    assert results.score.min() <= 1


def test_a_condition_is_the_simplest_that_fits_and_gives_way_to_evidence():
    two, three = domain_from([1, 2]), domain_from([1, 2, 3])
    branches = Branches(["b", "x"], {"a": two, "b": three})
    branches.note({"a": 1, "b": 3, "x": 0.5}, is_whole=True)
    branches.note({"a": 1, "b": 3}, is_whole=False)
    assert branches.conditions() == {}
    branches.note({"a": 2, "b": 1}, is_whole=True)
    assert branches.conditions() == {"x": {"a": [1]}}
    branches.note({"a": 2, "b": 2, "x": 0.5}, is_whole=True)
    assert branches.conditions() == {"x": {"b": [2, 3]}}
    branches.note({"a": 2, "x": 0.5, "b": 2}, is_whole=True)
    assert branches.conditions() == {}


def test_the_search_leaves_trials_that_prune_themselves_after_a_good_report(project):
    source = """
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(4):
            trial.report(x + 1 / (step + 1), step)
            if x < 0.3:
                trial.report(0, step + 1)
                raise optuna.TrialPruned
        return x + 0.25
    """
    assert "Train for longer" not in objective(project, source, trials=20, epochs=4).run()
    assert (project.results.status == "pruned").sum() < 10
    assert 0.3 <= sweep.load(project.study).best.params["x"] < 0.35
    objective(project, source.replace("0, 1)", "0, 1); raise optuna.TrialPruned"), trials=2)
    assert "pruned before it had a score" in project.run("--fresh", expect=1)


def test_require_reads_user_attributes_and_constraints(project):
    source = """
    def objective(trial):
        x = trial.suggest_discrete_uniform("x", 0, 1, 0.125)
        trial.report(x, 0)
        trial.set_user_attr("size", 8 * x)
        trial.set_constraint("is odd", 8 * x % 2)
        return x
    """
    objective(project, source, trials=9, require=["size > 2"])
    assert 'Add "`is odd` <= 0" to `require`' in project.run(expect=2)
    project.sweep(require=["size > 2", "`is odd` <= 0"]).run()
    assert sweep.load(project.study).best.params == {"x": 0.5}
    assert sorted(project.results.query("feasible").x) == [0.5, 0.75, 1]


def test_new_repeats_keep_their_configurations_values_after_a_range_is_edited(project):
    source = "def objective(trial): return trial.suggest_float('x', 0, 1)"
    objective(project, source, trials=3).run()
    objective(project, source.replace("0, 1", "2, 3"), trials=4, repeats=2).run("--accept-changes")
    values = project.results.x
    assert list(values.value_counts()) == [2] * 4 and (values >= 2).sum() == 2


def test_a_declared_parameter_that_no_trial_reads_is_named(project):
    source = """
    def objective(trial):
        if trial.number == 2:
            trial.suggest_int("rare", 0, 9)
        return trial.suggest_float("learning_rate", 0, 1) + trial.suggest_int("width", 0, 9)
    """
    params = {"learning_rat": [1, 2], "rare": 3, "heads": [1, 2], "width": {"expr": "2 * heads"}}
    params["most"] = 5
    objective(project, source, trials=4, params=params, constraints=["learning_rat < most"])
    output = project.run()
    assert output.count("has read learning_rat so far. Did you mean learning_rate?") == 1
    (warning,) = [line for line in output.splitlines() if "Warning" in line]
    assert "no trial read learning_rat" in warning and "Did you mean learning_rate?" in warning
    assert warning in project.run()
    params["learning_rate"] = params.pop("learning_rat")
    assert " read " not in project.sweep(params=params, constraints=["learning_rate < most"]).run()


@pytest.mark.parametrize("mapping", ["params", "config"])
def test_a_parameter_that_is_read_without_a_suggestion_is_not_questioned(project, mapping):
    source = f"def objective(trial): return trial.suggest_float('x1', 0, 1) + trial.{mapping}['x']"
    assert " read " not in objective(project, source, trials=2, params={"x": [1, 2]}).run()


SCRIPT = """
import optuna

def objective(trial):
    open(f"called-by-{type(trial).__module__}", "w").close()
    return trial.suggest_float("x", 0, 1)

def main():
    study.optimize(objective, n_trials=3, n_jobs=2)

study = optuna.create_study()
"""


@pytest.mark.parametrize(
    ("ending", "keys"),
    [
        ("study.optimize(objective, n_trials=3, catch=(Exception,))", {}),
        ("main()", {"preload": ["o"]}),
        ("with __import__('contextlib').suppress(BaseException): objective(study.ask())", {}),
    ],
)
def test_a_script_that_searches_as_it_is_imported_is_stopped_before_a_trial(project, ending, keys):
    output = objective(project, SCRIPT + ending, trials=2, **keys).run(expect=2)
    assert "o.py:11 " in output and 'under `if __name__ == "__main__":`' in output
    assert not list(project.root.glob("called-by-*"))


def test_a_search_that_an_import_does_not_reach_is_let_be(project):
    ending = "if __import__('os').environ.get('SEARCH'): main()"
    objective(project, SCRIPT + ending, trials=2).run()
    assert [path.name for path in project.root.glob("called-*")] == ["called-by-sweep.worker.trial"]

import pytest
from simulation import Simulation

import sweep
from sweep.errors import InputError
from sweep.search.ranking import leaders

GRID = {"sampler": "grid", "params": {"x": list(range(9))}}


class Folded(Simulation):
    """Fold 0 favours a large x, and the mean a small one. The last fold is far the hardest."""

    fails = ()

    def _report(self, trial, *arguments):
        def curve(params, seed, epoch):
            x, fold = params["x"], trial.fold or 0
            if (x, fold) in self.fails:
                raise ArithmeticError
            return {"loss": (x if fold else -x) + 100 * fold + 1 / epoch}

        self.curve = curve
        return super()._report(trial, *arguments)

    @property
    def best(self):
        return leaders(self.state, 1)[0].params["x"]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize("scheduler", ["asha", {"median": {"n_startup_trials": 2}}, "hyperband"])
def test_schedulers_go_by_the_mean(scheduler, saves, workers):
    keys = {**GRID, "params": {"x": [4, 5, 3, 8, 7, 0, 6, 1, 2]}, "scheduler": scheduler}
    run = Folded(saves=saves, **keys, epochs=9, folds=3).run(workers)
    assert run.best == 0
    assert [t.status for t in run.trials if t.params["x"] == 0] == ["complete"] * 3
    assert len(run.trained) < 27 * 9


def test_every_seed_trains_on_every_fold_once_whenever_it_is_killed():
    run = Folded(**GRID, epochs=2, folds=3, repeats=2).run_with_kills(7, workers=2)
    assert len({(t.params["x"], t.seed, t.fold) for t in run.trials}) == len(run.trials) == 54
    assert len(run.trained) == len(set(run.trained)) == 108


@pytest.mark.parametrize("scheduler", [None, "asha"])
def test_a_configuration_cannot_win_by_failing_its_hardest_fold(scheduler):
    run = Folded(**GRID, epochs=3, folds=3, scheduler=scheduler)
    run.fails = [(5, 2)]
    assert run.run().best == 0
    assert 5 not in [trial.params["x"] for trial in leaders(run.state, 9)]


def test_only_trials_of_one_fold_stack():
    run = Folded(may_differ_in_stack=frozenset("x"), **GRID, epochs=1, folds=3).run()
    assert [[t.fold for t in each.trials] for each in run.assignments] == [
        [f] * 9 for f in range(3)
    ]


def test_other_folds_do_not_count_until_the_edit_is_undone():
    run = Folded(**GRID, epochs=1)
    for folds, trained, best in [(None, 9, 8), (3, 36, 0), (4, 72, 0), (None, 72, 8), (3, 72, 0)]:
        assert (run.run(folds=folds).best, len(run.trained)) == (best, trained)
        assert [t.folds for t in run.trials if t.current] == [folds] * 9 * (folds or 1)


def test_pbt_is_refused():
    with pytest.raises(InputError, match="Remove folds"):
        Folded(**GRID, epochs=4, folds=2, scheduler="pbt").run()


def test_a_command_is_told_its_fold(project):
    project.write("t.sh", 'echo "loss=$(($1 + 10 * $2))"')
    keys = {"minimize": "loss", "sampler": "grid", "params": {"x": [2, 1]}, "workers": 1}
    project.sweep(**keys, command="sh t.sh {x} 0", folds=2)
    assert "never told its fold" in project.run(expect=2)
    assert "folds" in project.sweep(command="sh t.sh {x} {fold}").run()
    study = sweep.load(project.study)
    assert list(study.results["fold"]) == [0, 1, 0, 1]
    assert list(study.summary["mean"]) == [6, 7]
    assert (study.best.fold, study.best.dir.name[:11]) == (0, "x=1,fold=0_")

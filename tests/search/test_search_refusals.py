import pytest
from simulation import Simulation

from sweep.errors import InputError

TWO = {"maximize": "size"}
SHAPES = {"x": {"float": [0.0, 1.0]}, "units": [8, 16]}


@pytest.mark.parametrize(
    ("keys", "place", "message"),
    [
        ({"sampler": "cmeas"}, "sampler", "Did you mean cmaes"),
        ({"sampler": "mine.py"}, "sampler", "FILE.py:FUNCTION"),
        ({"sampler": {"mine.py:make": {"a": 1}}}, "sampler.mine.py:make", "no options"),
        (
            {"scheduler": {"median": {"n_min_trials": 1.5}}},
            "scheduler.median.n_min_trials",
            "whole",
        ),
        (
            {"scheduler": {"patient": {"patience": 1, "wrapped_pruner": [1]}}},
            "scheduler.patient.wrapped_pruner",
            "expected a name",
        ),
        ({"sampler": {"random": {"a": 1}}}, "sampler.random", "no options"),
        ({"sampler": {"tpe": {"n_startup": 1}}}, "sampler.tpe.n_startup", "n_startup_trials"),
        ({"sampler": {"tpe": {"group": "yes"}}}, "sampler.tpe.group", "true or false"),
        ({"sampler": {"tpe": {"seed": 1}}}, "sampler.tpe.seed", "at the top"),
        ({"sampler": {"tpe": {"gamma": 0.2}}}, "sampler.tpe.gamma", "Python object"),
        ({"sampler": {"cmaes": {"popsize": 1}}}, "sampler.cmaes.popsize", "at least 2"),
        ({"sampler": {"qmc": {"qmc_type": "x"}}}, "sampler.qmc", "halton"),
        ({"sampler": {"nsga2": {"crossover_prob": 2}}}, "sampler.nsga2", "crossover_prob"),
        ({"sampler": "cmaes", "params": {"x": [1, 2]}}, "sampler", "Use tpe"),
        ({"scheduler": "ahsa"}, "scheduler", "Did you mean asha"),
        ({"scheduler": {"asha": {"eta": 2}}}, "scheduler.asha.eta", "reduction_factor"),
        (
            {"scheduler": {"asha": {"reduction_factor": 1}}},
            "scheduler.asha.reduction_factor",
            "at least 2",
        ),
        ({"scheduler": {"asha": {"min_resource": 9}}}, "scheduler.asha.min_resource", "Lower"),
        ({"scheduler": "percentile"}, "scheduler.percentile", "needs `percentile`, a number"),
        ({"scheduler": "threshold"}, "scheduler.threshold", "lower or upper"),
        (
            {"scheduler": {"hyperband": {"min_resource": 10}}},
            "scheduler.hyperband.min_resource",
            "at most",
        ),
        (
            {"scheduler": {"patient": {"patience": 1, "wrapped_pruner": "asha"}}},
            "scheduler.patient.wrapped_pruner",
            "unknown pruner",
        ),
        ({"scheduler": "pbt", "repeats": 2}, "repeats", "cannot be averaged"),
        ({"scheduler": "pbt", "trials": 1}, "scheduler", "population"),
        ({"scheduler": "pbt", "params": {"x": [8, 16]}}, "scheduler", "nothing to mutate"),
        ({"scheduler": {"pbt": {"quantile": 0.9}}}, "scheduler.pbt.quantile", "at most 0.5"),
        ({"scheduler": {"pbt": {"interval": 9}}}, "scheduler.pbt.interval", "Lower"),
        ({"scheduler": {"pbt": {"mutate": ["y"]}}}, "scheduler.pbt.mutate", "not a swept"),
        (
            {"scheduler": {"pbt": {"mutate": ["units"]}}, "params": SHAPES, "mutable": {"x"}},
            "scheduler.pbt.mutate",
            "might not fit",
        ),
        ({**TWO, "scheduler": "asha"}, "scheduler", "several objectives"),
        ({**TWO, "scheduler": "median"}, "scheduler", "several objectives"),
        ({**TWO, "scheduler": "pbt"}, "scheduler", "several objectives"),
        ({**TWO, "sampler": "cmaes"}, "sampler", "Use nsga2"),
        ({**TWO, "stop": {"target": 1.0}}, "stop.target", "several objectives"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(keys, place, message):
    study = Simulation(**{"trials": 4, "epochs": 9} | keys)
    with pytest.raises(InputError, match=message) as refusal:
        study.run()
    assert ".".join(refusal.value.key) == place
    assert not study.trials

"""The other searches of search_quality.py, each with its defaults, and the clock that drives them.

A peer has `ask()`, which gives a handle and a configuration, and `report(handle, epoch, loss)`,
which says whether that trial has ended. Listed numbers are given to a peer by their place in the
list, so that it knows their order.
"""

import heapq
import math
import random
from datetime import datetime


def _is_ordered(domain):
    return isinstance(domain, list) and not isinstance(domain[0], str)


def _as_places(space):
    return {n: {"int": [0, len(d) - 1]} if _is_ordered(d) else d for n, d in space.items()}


def _from_places(space, params):
    return {n: space[n][v] if _is_ordered(space[n]) else v for n, v in params.items()}


class Optuna:
    def __init__(self, task, seed, sampler="TPESampler"):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._task, self._pruned = task, optuna.trial.TrialState.PRUNED
        self._study = optuna.create_study(
            study_name=f"peer-{seed}",  # Hyperband draws its brackets from the name
            sampler=getattr(optuna.samplers, sampler)(seed=seed),
            pruner=optuna.pruners.HyperbandPruner(1, task.epochs, 3) if task.epochs > 1 else None,
        )

    def ask(self):
        trial = self._study.ask()
        for name, domain in _as_places(self._task.space).items():
            if isinstance(domain, list):
                trial.suggest_categorical(name, domain)
            elif all(trial.params[key] == value for key, value in domain.get("when", {}).items()):
                suggest = trial.suggest_int if "int" in domain else trial.suggest_float
                suggest(name, *(domain.get("int") or domain["float"]), log="log" in domain)
        return trial, _from_places(self._task.space, trial.params)

    def report(self, trial, epoch, loss):
        if self._task.epochs > 1:
            trial.report(loss, epoch)
        if epoch == self._task.epochs and math.isfinite(loss):
            self._study.tell(trial, loss)
        elif not math.isfinite(loss) or trial.should_prune():
            self._study.tell(trial, state=self._pruned)
        else:
            return False
        return True


class Hebo:
    """HEBO, as the package `leanhebo` implements it."""

    def __init__(self, task, seed):
        from leanhebo import LeanHEBO, config, space

        def parameter(name, domain):
            if isinstance(domain, list):
                return space.Categorical(name, tuple(domain))
            kind = space.Integer if "int" in domain else space.Float
            return kind(name, *(domain.get("int") or domain["float"]), log="log" in domain)

        self._space = task.space
        self._search = LeanHEBO(
            space.Space(*(parameter(*each) for each in _as_places(task.space).items())),
            config=config.LeanHEBOConfig(runtime=config.RuntimeConfig(seed=seed)),
        )

    def ask(self):
        batch = self._search.suggest(1)
        return batch, _from_places(self._space, batch.to_records()[0])

    def report(self, batch, epoch, loss):
        self._search.observe(batch, [loss])
        return True


class Cqr:
    """Syne Tune's ASHA with conformal quantile regression."""

    def __init__(self, task, seed):
        import numpy as np
        from syne_tune import config_space as kinds
        from syne_tune.optimizer.baselines import ASHACQR

        def parameter(domain):
            if "int" in domain:
                return (kinds.lograndint if "log" in domain else kinds.randint)(*domain["int"])
            return (kinds.loguniform if "log" in domain else kinds.uniform)(*domain["float"])

        np.random.seed(seed)
        space = {name: parameter(domain) for name, domain in task.space.items()}
        self._search = ASHACQR(space, "loss", "epoch", task.epochs, random_seed=seed)
        self._count, self._worst = 0, task.median

    def ask(self):
        from syne_tune.backend.trial_status import Trial

        self._count += 1
        trial = Trial(self._count, self._search.suggest().config, datetime.now())
        self._search.on_trial_add(trial)
        return trial, trial.config

    def report(self, trial, epoch, loss):
        # Its trees take no NaN, so it learns of a divergence as the worst loss so far.
        is_finite = math.isfinite(loss)
        self._worst = max(self._worst, loss) if is_finite else self._worst
        result = {"loss": loss if is_finite else self._worst, "epoch": epoch}
        return self._search.on_trial_result(trial, result) == "STOP" or not is_finite


def drive(peer, train, workers):
    """Runs `peer` until `train(params, trial, epoch)`, which gives a loss, raises.

    Epochs take as long as in tests/search/simulation.py.
    """
    busy, now, count = [], 0.0, 0
    while True:
        while len(busy) < workers:
            seconds = 0.5 + random.Random(count).random()
            heapq.heappush(busy, (now + seconds, count, seconds, 1, *peer.ask()))
            count += 1
        now, number, seconds, epoch, handle, params = heapq.heappop(busy)
        if not peer.report(handle, epoch, train(params, number, epoch)):
            heapq.heappush(busy, (now + seconds, number, seconds, epoch + 1, handle, params))

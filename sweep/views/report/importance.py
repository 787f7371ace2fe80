"""Which parameters matter, by Optuna's PED-ANOVA: it copes with conditional ones, and is quick."""

import random

from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from sweep.integrations.optuna import create_study, create_trial, quiet_optuna
from sweep.search.means import mean_value
from sweep.search.ranking import current_configurations
from sweep.search.samplers.encoding import SpaceEncoding
from sweep.store.state import UNFINISHED, State

_FEWEST_CONFIGURATIONS = 10
_MOST_CONFIGURATIONS = 2000
# Optuna's default, the best tenth, is so few trials of a small study that noise looks important.
_LEADING_SHARE = 0.3


def importance(state: State) -> tuple[dict[str, float], int]:
    """Each parameter's share of the effect on the first objective, if there are enough trials.

    With the shares comes the number of configurations that they rest on.
    """
    spec, objective = state.spec, state.spec.objective
    scored, diverged = [], []
    for repeats in current_configurations(state):
        statuses, params = {trial.status for trial in repeats}, repeats[0].configuration or {}
        if not statuses.isdisjoint(UNFINISHED):
            continue
        if (mean := mean_value(repeats, objective.metric)) is not None:
            scored.append((params, mean))
        elif "diverged" in statuses:
            diverged.append(params)
    scores = {score for _, score in scored}
    if len(scored) < _FEWEST_CONFIGURATIONS or len(spec.space.swept) < 2 or len(scores) < 2:
        return {}, 0
    # A parameter that makes trials diverge matters.
    worst = min(scores, key=objective.merit)
    scored += [(params, worst) for params in diverged]
    # Shuffled, so that ties do not favour the start of a grid.
    sample = random.Random(0).sample(scored, min(len(scored), _MOST_CONFIGURATIONS))
    encoding = SpaceEncoding(spec.space.outline)
    with quiet_optuna():
        study = create_study([objective])
        study.add_trials(create_trial(encoding, params, value=score) for params, score in sample)
        evaluator = PedAnovaImportanceEvaluator(target_quantile=_LEADING_SHARE)
        return get_param_importances(study, evaluator=evaluator), len(sample)

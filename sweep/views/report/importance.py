"""Which parameters matter, by Optuna's PED-ANOVA: it copes with conditional ones, and is quick."""

import random

from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from sweep.integrations.optuna import Translator, create_study, quiet_optuna
from sweep.search.ranking import current_configurations, mean_value
from sweep.store.state import UNFINISHED, State

_FEWEST_SETS = 10
_MOST_SETS = 2000
# Optuna's default, the best tenth, is so few trials of a small study that noise looks important.
_LEADING_SHARE = 0.3


def importance(state: State) -> dict[str, float]:
    """Shares of one, for the first objective. Empty if the trials cannot tell."""
    spec, metric = state.spec, state.spec.objective.metric
    ended = [s for s in current_configurations(state) if all(t.status not in UNFINISHED for t in s)]
    scored = [
        (s[0].configuration or {}, mean)
        for s in ended
        if (mean := mean_value(s, metric)) is not None
    ]
    scores = {score for _, score in scored}
    if len(scored) < _FEWEST_SETS or len(spec.space.swept) < 2 or len(scores) < 2:
        return {}
    # A parameter that makes trials diverge matters.
    worst = min(scores) if spec.objective.sign > 0 else max(scores)
    scored += [
        (s[0].configuration or {}, worst) for s in ended if any(t.status == "diverged" for t in s)
    ]
    # Shuffled, so that ties do not favour the start of a grid.
    sample = random.Random(0).sample(scored, min(len(scored), _MOST_SETS))
    translator = Translator(spec)
    with quiet_optuna():
        study = create_study([spec.objective])
        study.add_trials(translator.create_trial(point, value=score) for point, score in sample)
        evaluator = PedAnovaImportanceEvaluator(target_quantile=_LEADING_SHARE)
        return get_param_importances(study, evaluator=evaluator)

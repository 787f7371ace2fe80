"""Which parameters matter, by Optuna's PED-ANOVA: it copes with conditional ones, and is quick."""

import random

from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from sweep.results.to_optuna import Translator, create_study, quiet_optuna
from sweep.search.ranking import current_sets, mean_value
from sweep.store.state import UNFINISHED, State

_FEWEST_SETS = 8
_MOST_SETS = 2000
_FEWEST_LEADERS = 4


def importance(state: State) -> dict[str, float]:
    """Shares of one, for the first objective. Empty if the trials cannot tell."""
    spec = state.spec
    scored = [
        (members[0].point or {}, score)
        for members in current_sets(state)
        if all(trial.status not in UNFINISHED for trial in members)
        and (score := mean_value(members, spec.objective.metric)) is not None
    ]
    is_flat = len({score for _, score in scored}) < 2
    if len(scored) < _FEWEST_SETS or len(spec.space.swept) < 2 or is_flat:
        return {}
    # Shuffled, so that ties do not favour the start of a grid.
    sample = random.Random(0).sample(scored, min(len(scored), _MOST_SETS))
    translator = Translator(spec)
    with quiet_optuna():
        study = create_study([spec.objective])
        study.add_trials(translator.create_trial(point, value=score) for point, score in sample)
        # Against the trials that were run, since a sampler's habits are not importance.
        leading = max(0.1, _FEWEST_LEADERS / len(sample))
        evaluator = PedAnovaImportanceEvaluator(target_quantile=leading)
        return get_param_importances(study, evaluator=evaluator)

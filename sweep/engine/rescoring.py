"""Whether this engine gives a study's scores the meaning that an older one did.

It scores the study's checkpoints again, and checks its networks. The coordinator runs `main` in a
process of its own, and reads any difference from the last line that it prints.
"""

from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np

from sweep.engine.evaluation import Evaluation
from sweep.engine.network import GLOBAL_SEED, Network
from sweep.engine.outline import outline_of
from sweep.engine.probing import cause_of
from sweep.engine.recipe import Recipe
from sweep.engine.verification import Verdict
from sweep.errors import SweepError
from sweep.store.journal import JournalReader
from sweep.store.lookup import find_checkpoint
from sweep.store.paths import StudyPaths
from sweep.store.state import State


def differences(paths: StudyPaths, state: State) -> Iterator[str]:
    """What would now be scored or trained otherwise, going by one trial of each kind of network."""
    seen: set[Hashable] = set()
    shared: Recipe | None = None
    for trial in (each for each in state.trials if each.revision == state.run.revision):
        try:
            checkpoint = find_checkpoint(paths, trial, "latest")
            recorded = trial.history.row(trial.history.epochs.index(checkpoint.epoch))
        except (SweepError, ValueError):
            continue  # it has no checkpoint with a score
        own = Recipe.of(paths, state, trial)
        if own.fold != (shared := shared or own).fold:
            continue
        recipe = shared.varied(trial.params, trial.seed)
        if (arguments := repr(recipe.builder.arguments(trial.params))) in seen:
            continue
        network = recipe.network()
        outline = outline_of(network.model)
        is_new = outline is None or outline not in seen
        seen |= {arguments, outline}
        if not is_new:
            continue
        evaluation = Evaluation(recipe, network, "validation")
        if problem := _trained_otherwise(network, evaluation.verdict):
            yield f"trial {trial.number} {problem}"
        found = evaluation.metrics(checkpoint.path)
        for name in ("val_loss", *state.spec.ranked_names):
            if name not in recorded or not name.startswith("val_"):
                continue
            was, now = recorded[name], found.get(name.removeprefix("val_"), np.nan)
            if not np.isclose(now, was, 2e-4, 1e-6, equal_nan=True):
                yield f"trial {trial.number}'s {name} was {was:.4g}, and is {now:.4g} now"


def _trained_otherwise(network: Network, verdict: Verdict) -> str | None:
    """How an older engine would have trained the network wrongly, if at all. Those took the fast
    path unchecked, and never moved Keras's global seed.
    """
    changes = network.train(network.initial, network.prepare(network.sample), plain=True)[1]
    network.assign(network.initial)
    if not np.array_equal(changes[GLOBAL_SEED], network.initial[GLOBAL_SEED]):
        return "had the same noise at every step"
    path, reason, draws = verdict
    return None if path == "fast" or draws else f"needs another way of training, since {reason}"


def main(study: str) -> None:
    """Prints the first difference, or else an empty line."""
    paths = StudyPaths(Path(study))
    try:
        found = next(differences(paths, JournalReader(paths.journal).catch_up()), "")
    except Exception as error:
        found = f"its trials cannot be scored again: {cause_of(error)}"
    print(f"\n{' '.join(found.split()).rstrip('.')}")

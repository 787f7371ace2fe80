"""The Optuna sampler that `auto` is."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from sweep.search.samplers.auto.acquisition import best_first, crowding, optimism
from sweep.search.samplers.auto.coordinates import Array, Conditions, Coordinates, squared_distances
from sweep.search.samplers.auto.observations import Observations, observe
from sweep.search.samplers.auto.process import Kernel, Process, fit_kernel
from sweep.search.samplers.auto.table import Rows, TrialTable

_RANDOM_TRIALS = 5
_LEAST_RESULTS = 3
# Among more, every random point is far from any optimum, so the search begins at the centre.
_FEW_PARAMETERS = 10
_MOST_RUNNING = 64  # that a proposal keeps away from
_WITNESSES = 2  # how many of a failed trial's nearest must have failed too, for it to count
_MOST_FAILED = 120  # the newest, so that a proposal's cost does not grow with their square
_REFIT_GROWTH = 1.15
_BLAS = ThreadpoolController()


class ProcessSampler(optuna.samplers.BaseSampler):
    """Proposes where a Gaussian process has the highest hopes for a study's objectives.

    Steps are epochs, counted from 1. `conditions` says when each parameter is active, and
    `allows` whether a configuration may be proposed. Between draws it keeps only what it can work
    out again from the study's trials.
    """

    def __init__(
        self,
        seed: int | None = None,
        conditions: Conditions | None = None,
        allows: Callable[[dict[str, Any]], bool] | None = None,
    ) -> None:
        self._conditions, self._allows = conditions or {}, allows
        self._use_space({}, [])
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Makes the next draws those that a new sampler with this seed would make."""
        self._random = np.random.default_rng(seed)

    def read_again(self, trial: FrozenTrial) -> None:
        """Says that `trial` has changed, though it may have seemed finished."""
        self._table.read_again(trial.number)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        trials = study.get_trials(deepcopy=False)
        return {n: d for each in trials for n, d in each.distributions.items() if not d.single()}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, name: str, distribution: BaseDistribution
    ) -> Any:
        coordinates = Coordinates({name: distribution}, {})
        return coordinates.params(coordinates.snap(self._random.random((1, 1)))[0])[name]

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        if search_space != self._coordinates.space:
            self._use_space(search_space, study.directions)
        ended, running = self._table.read(study.get_trials(deepcopy=False))
        if len(ended) < _LEAST_RESULTS or len(ended) + len(running) < _RANDOM_TRIALS:
            points = self._random.random((16, len(search_space)))
            if len(search_space) > _FEW_PARAMETERS and len(ended) + len(running) == 0:
                points[0, ~self._coordinates.is_unordered] = 0.5
            points = self._coordinates.snap(points)
        else:
            # The workers hold the cores, and threads that wait for one make a draw far slower.
            with _BLAS.limit(limits=1):
                points = self._candidates(ended, running)
        new = (
            each for each in points if not self._table.has_tried(each) and self._is_allowed(each)
        )
        return self._coordinates.params(next(new, points[0]))

    def _is_allowed(self, point: Array) -> bool:
        return self._allows is None or self._allows(self._coordinates.params(point))

    def _use_space(
        self, space: Mapping[str, BaseDistribution], directions: list[StudyDirection]
    ) -> None:
        self._coordinates = Coordinates(space, self._conditions)
        signs = np.array([1.0 if way == StudyDirection.MAXIMIZE else -1.0 for way in directions])
        self._table = TrialTable(self._coordinates, signs)
        self._fitted: tuple[int, Kernel] | None = None  # to how many trials, and the outcome

    def _model(self, ended: Rows) -> tuple[Observations, Process]:
        equal = np.ones(len(self._table.signs))
        # Fitting is the costly part. It happens at set counts, so that a resume fits the same.
        count = 1
        while (more := int(count * _REFIT_GROWTH) + 1) <= len(ended):
            count = more
        if self._fitted is None or self._fitted[0] != count:
            seen = observe(self._without_accidents(ended[:count]), equal)
            features = self._features(seen.points, seen.progress)
            owners = np.append(self._coordinates.owners, len(self._coordinates))
            self._fitted = count, fit_kernel(features, owners, seen.trials, seen.merits)
        # Each proposal weighs several objectives anew, and so aims at another part of their front.
        weights = self._random.dirichlet(equal) if len(equal) > 1 else equal
        seen = observe(self._without_accidents(ended), weights)
        features = self._features(seen.points, seen.progress)
        return seen, Process(self._fitted[1], features, seen.trials, seen.merits)

    def _candidates(self, ended: Rows, running: Rows) -> Array:
        seen, process = self._model(ended)
        known = seen.points[:40]
        leaders = known[np.argsort(-process.mean(self._features(known, seen.horizon)))[:5]]
        pending = running["point"][-_MOST_RUNNING:]
        if len(pending):
            # That leaves little to hope for near them, which makes a batch diverse.
            process = process.disappointed_at(self._features(pending, seen.start))
        deviations = optimism(len(ended), self._random)
        cost = crowding(self._coordinates.features(np.vstack([seen.points, pending])), self._random)

        def promise(points: Array) -> Array:
            # Only the first result is sure to come, so only doubt about that is worth a trial.
            features = self._features(points, seen.start)
            mean, deviation = process.predict(features)
            if seen.horizon > seen.start:
                mean = process.mean(self._features(points, seen.horizon))
            return mean + deviations * deviation - cost(features[:, :-1])

        return best_first(promise, self._is_allowed, self._coordinates, leaders, self._random)

    def _without_accidents(self, ended: Rows) -> Rows:
        """`ended` less the lone failures. As the worst scores, they would bury a good region."""
        has_failed = ended["state"] == TrialState.FAIL
        if not has_failed.any() or (~has_failed).sum() < _LEAST_RESULTS:
            return ended
        features = self._coordinates.features(ended["point"])
        failed = np.flatnonzero(has_failed)[-_MOST_FAILED:]
        distances = squared_distances(features[failed], features)
        nearest = distances.argpartition(_WITNESSES)[:, : _WITNESSES + 1]
        counts = ~has_failed
        counts[failed] = has_failed[nearest].all(1)
        return ended[counts]

    def _features(self, points: Array, progress: Array | float) -> Array:
        features = self._coordinates.features(points)
        return np.column_stack([features, np.broadcast_to(progress, len(points))])

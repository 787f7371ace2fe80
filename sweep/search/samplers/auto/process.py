"""A Gaussian process: a smooth guess at the merit of every configuration, with its uncertainty."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.search.samplers.auto.coordinates import Array, squared_distances

Indices = NDArray[np.intp]
_FITTING_STEPS = 15


class Kernel(NamedTuple):
    """How alike two observations are expected to be."""

    lengths: Array  # for each feature, the distance over which merit changes
    smooth: float  # the variance of the Matern 5/2 part
    trend: float  # of a parabola in each feature, which needs few observations
    own: float  # of what a trial keeps at every epoch, and its neighbours do not share
    noise: float

    def between(self, a: Array, b: Array) -> Array:
        """The covariance of each row of features in `a` with each in `b`."""
        return self.smooth * _matern(_distances(a / self.lengths, b / self.lengths)) + (
            self.trend * _parabola(a) @ _parabola(b).T + 1
        )


def _parabola(features: Array) -> Array:
    return np.hstack([2 * features, 4 * features**2 - 1 / 3])


def _distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each of `b`, times the root of 5, as `_matern` takes them."""
    return np.sqrt(squared_distances(a * 5**0.5, b * 5**0.5))


def _matern(distances: Array) -> Array:
    return (1 + distances * (1 + distances / 3)) * np.exp(-distances)


def fit_kernel(features: Array, owners: Indices, trials: Indices, merits: Array) -> Kernel:
    """The most probable kernel. Features that have the same one of `owners` share a length.

    The last feature is the epoch. The logs of the kernel's values have normal priors, and climb by
    Rprop, whose steps follow only the gradient's sign.
    """
    parameters = owners[-1]
    # Points lie further apart in more dimensions, so lengths must grow for any to be alike.
    prior = np.log([*[parameters**0.5 / 2] * parameters, 1.0, 1.0, 0.1, 0.03, 0.01])
    spread = np.array([1.0] * (parameters + 2) + [1.5] * 3)
    parabola = _parabola(features)
    fixed = np.array([parabola @ parabola.T, trials[:, None] == trials, np.eye(len(trials))])
    fixed = fixed.reshape(3, -1)
    logs, steps, before = prior.copy(), np.full(len(prior), 0.4), np.zeros(len(prior))
    for _ in range(_FITTING_STEPS):
        values = np.exp(logs)
        scaled = features / values[owners]
        distances = _distances(scaled, scaled)
        smooth = values[-4] * _matern(distances)
        inverse = np.linalg.inv(smooth + (values[-3:] @ fixed).reshape(smooth.shape) + 1)
        weights = inverse @ merits
        misfit = np.outer(weights, weights) - inverse
        slopes = misfit * (values[-4] * 5 / 3) * (1 + distances) * np.exp(-distances)
        by_feature = slopes.sum(1) @ scaled**2 - (scaled * (slopes @ scaled)).sum(0)
        by_variance = np.append(np.vdot(misfit, smooth), values[-3:] * (fixed @ misfit.ravel())) / 2
        gradient = np.append(np.bincount(owners, by_feature), by_variance)
        direction = np.sign(gradient - (logs - prior) / spread**2)
        steps *= np.where(direction * before < 0, 0.5, 1.2)
        logs, before = (logs + steps * direction).clip(prior - 6, prior + 6), direction
    values = np.exp(logs)
    return Kernel(values[owners], *values[-4:])


class Process:
    """What `kernel` and the observations imply. `trials` says which trial each belongs to."""

    def __init__(self, kernel: Kernel, features: Array, trials: Indices, merits: Array) -> None:
        self._kernel, self._features, self._trials, self._merits = kernel, features, trials, merits
        covariance = kernel.between(features, features) + kernel.own * (trials[:, None] == trials)
        self._inverse = np.linalg.inv(covariance + kernel.noise * np.eye(len(trials)))
        self._weights = self._inverse @ merits

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the deviation of the merit of a new trial at each row."""
        kernel = self._kernel
        cross = kernel.between(features, self._features)
        prior = kernel.smooth + kernel.trend * (_parabola(features) ** 2).sum(1) + 1
        variance = prior - np.einsum("ij,ij->i", cross @ self._inverse, cross)
        return cross @ self._weights, np.sqrt(variance.clip(0))

    def mean(self, features: Array) -> Array:
        """The first half of `predict`, for less work."""
        return self._kernel.between(features, self._features) @ self._weights

    def disappointed_at(self, features: Array) -> "Process":
        """The process as it would be if new trials at these rows each fell a deviation short."""
        mean, deviation = self.predict(features)
        trials = np.append(self._trials, -1 - np.arange(len(features)))
        features = np.vstack([self._features, features])
        return Process(self._kernel, features, trials, np.append(self._merits, mean - deviation))

"""A user's own Optuna sampler, which lives for one run and is driven by Optuna's ask and tell."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import optuna
from optuna.trial import TrialState as OptunaState

from sweep.errors import InputError
from sweep.internals.optuna import OUTSIDE_THE_GRID
from sweep.search.means import Repeats, average, mean_value
from sweep.search.mirror import Mirror
from sweep.search.samplers.encoding import SpaceEncoding
from sweep.spec.domains import Range
from sweep.spec.names import configuration_key
from sweep.spec.space import Params
from sweep.store.state import UNFINISHED, State
from sweep.usercode.importing import describe_error

# This many draws in a row may repeat a configuration, and one more for each trial, since a seeded
# sampler makes all of its earlier draws again after a resume.
_DRAWS = 200
# After this many draws of configurations that are still training, the sampler waits for a result.
_UNANSWERED_DRAWS = 8
_FORBIDDEN_DRAWS = 5000  # in a row, before the sampler is given up


class _Study(optuna.Study):
    """A study that notes a call to `stop`, which Optuna allows only inside `optimize`."""

    is_stopped = False

    def stop(self) -> None:
        self.is_stopped = True


class CustomSampler:
    """Drives the sampler that `make()` returns. Any fault in it becomes an InputError.

    Each draw is an Optuna trial, and one that repeats a configuration shares its result. What the
    sampler did not draw, such as the configurations of earlier runs, reaches it as enqueued trials.
    """

    def __init__(self, state: State, make: Callable[[], Any]) -> None:
        self._state, self._spec = state, state.run.spec
        self._encoding = SpaceEncoding(self._spec.space)
        self._mirror = Mirror(self._spec)
        self._numbers: dict[str, list[int]] = {}  # of each configuration's records, by its key
        self._changed = dict.fromkeys(state.key_of(repeats[0]) for repeats in state.roots())
        self._worst = [-each.sign * math.inf for each in self._spec.objectives]
        self.is_waiting = False  # whether it has nothing new to draw until a trial ends
        with self._blaming_the_sampler():
            if not isinstance(sampler := make(), optuna.samplers.BaseSampler):
                raise TypeError(f"it must return an Optuna sampler, not {sampler!r:.80}")
        self.study = _Study(self._mirror.name, self._mirror, sampler)

    def draws(self, trials: int, pinned: Params) -> Iterator[tuple[Params, dict[str, Any]]]:
        """As `Sampler.draws`, but never random. They end early if the sampler stops or waits."""
        # Epochs are not announced, so the curves of unfinished trials are read anew.
        for key, repeats in self._state.configurations.items():
            if repeats[0].parent is None and any(trial.status in UNFINISHED for trial in repeats):
                self._changed[key] = None
        unanswered = 0
        for _ in range(_DRAWS + trials):
            self.catch_up()
            self.is_waiting = unanswered >= _UNANSWERED_DRAWS and not pinned
            if self.is_waiting or (self.study.is_stopped and not pinned):
                return
            with self._blaming_the_sampler():
                drawn = self._ask_until_allowed(pinned)
            if drawn is None:
                return
            key, configuration = drawn
            yield configuration, {}
            # The caller came back for more, so the study already has this configuration.
            if len(self._numbers) >= self._spec.space.size:
                return
            self._changed[key] = None
            unanswered += self._outcome(self._state.configurations[key])[0] == OptunaState.RUNNING

    def observe(self, repeats: Repeats) -> None:
        """Notes that the configuration whose trials are `repeats` has changed, for `catch_up`."""
        self._changed[self._state.key_of(repeats[0])] = None
        self.is_waiting = False

    def catch_up(self) -> None:
        """Shows the sampler what has changed, which calls its `after_trial`."""
        changed, self._changed = self._changed, {}
        for key in changed:
            with self._blaming_the_sampler():
                self._tell(key, self._state.configurations[key])

    def _ask_until_allowed(self, pinned: Params) -> tuple[str, Params] | None:
        for _ in range(_FORBIDDEN_DRAWS):
            if (drawn := self._ask(pinned)) or (self.study.is_stopped and not pinned):
                return drawn
        raise ValueError(f"{_FORBIDDEN_DRAWS:,} draws in a row broke the constraints")

    def _ask(self, pinned: Params) -> tuple[str, Params] | None:
        """Starts an Optuna trial with the `pinned` values. Gives its key and configuration.

        One that the constraints forbid gets the worst result at once, so that the sampler learns.
        """
        if pinned:
            self.study.enqueue_trial(self._encoding.encode(pinned))
        trial = self.study.ask()
        configuration = self._encoding.configuration({}, partial(self._suggest, trial, pinned))
        if pinned:
            self._mirror.records[trial.number].system_attrs.update(OUTSIDE_THE_GRID)
        if not self._spec.space.allows(configuration):
            self.study.tell(trial.number, self._worst)
            return None
        key = configuration_key(configuration, self._state.run.defaults)
        self._numbers.setdefault(key, []).append(trial.number)
        return key, configuration

    def _suggest(self, trial: optuna.Trial, pinned: Params, name: str, distribution: Any) -> Any:
        if not isinstance(domain := self._encoding[name].domain, Range):
            return trial.suggest_categorical(name, distribution.choices)
        suggest: Any = trial.suggest_int if domain.integer else trial.suggest_float
        value = suggest(name, domain.low, distribution.high, step=domain.step, log=domain.log)
        if name in pinned or distribution.single():
            return value
        # Optuna would hide a wrong draw: it replaces a relative one, and cuts off a fraction.
        drawn = trial.relative_params.get(name, trial.params[name])
        if not math.isclose(drawn, domain.nearest(drawn), abs_tol=1e-12):
            raise ValueError(f"it drew {drawn} for {name}, which is {domain}")
        return value

    def _tell(self, key: str, repeats: Repeats) -> None:
        state, values = self._outcome(repeats)
        records, numbers = self._mirror.records, self._numbers.setdefault(key, [])
        # Optuna's samplers never look again at a pruned trial, so a promoted one ends as a new one.
        if not numbers or (values and records[numbers[-1]].state == OptunaState.PRUNED):
            self._ask(repeats[0].configuration or {})
        curve = _mean_curve(repeats, self._spec.objective.metric)
        for number in numbers:
            records[number].intermediate_values = curve
            if records[number].state == OptunaState.RUNNING and state != OptunaState.RUNNING:
                self.study.tell(number, values, state)

    def _outcome(self, repeats: Repeats) -> tuple[OptunaState, list[Any] | None]:
        """The state and values that Optuna is told for a configuration."""
        statuses = {trial.status for trial in repeats if trial.seed in self._spec.seeds}
        values = [mean_value(repeats, objective.metric) for objective in self._spec.objectives]
        if "diverged" in statuses:
            return OptunaState.COMPLETE, self._worst
        if statuses.intersection(UNFINISHED):
            return OptunaState.RUNNING, None
        if None in values:
            return OptunaState.FAIL, None
        if statuses & {"paused", "pruned"}:
            return OptunaState.PRUNED, None
        return OptunaState.COMPLETE, values

    @contextmanager
    def _blaming_the_sampler(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (Exception, SystemExit) as error:
            message = f"{self._spec.sampler_name} failed: {describe_error(error)}"
            raise InputError(message, ("sampler",)) from None


def _mean_curve(repeats: Repeats, metric: str) -> dict[int, float]:
    """`metric` by epoch, as the mean of those of the `repeats` that reported a finite value."""
    values: dict[int, list[float]] = {}
    for trial in repeats:
        for row, value in trial.history.finite(metric):
            values.setdefault(trial.history.epochs[row], []).append(value)
    return {epoch: average(values[epoch]) for epoch in sorted(values)}

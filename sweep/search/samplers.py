"""Optuna's samplers, fed from the study's state.

Each draw is seeded from the study's seed and the draw's place, so a restart neither replays nor
changes it. Choices reach Optuna as sorted canonical text, so their order and types do not matter.
"""

import math
import warnings
import zlib
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState as OptunaState

from sweep.errors import InputError, suggest
from sweep.search.ranking import mean_value
from sweep.spec.domains import Choice, Domain, canonical
from sweep.spec.schema import Spec
from sweep.spec.space import Parameter, Params
from sweep.store.state import UNFINISHED, TrialState

SAMPLERS = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}


def distribution(domain: Domain) -> BaseDistribution:
    if isinstance(domain, Choice):
        return CategoricalDistribution(sorted(domain.by_text))
    high = domain.high if domain.step is None else domain.at(int(domain.size) - 1)
    if domain.integer:
        return IntDistribution(int(domain.low), int(high), domain.log, int(domain.step or 1))
    return FloatDistribution(domain.low, high, domain.log, domain.step)


def encode(domain: Domain, value: Any) -> Any:
    return canonical(value) if isinstance(domain, Choice) else value


def decode(domain: Domain, value: Any) -> Any:
    return domain.by_text[value] if isinstance(domain, Choice) else domain.nearest(value)


def create_sampler(spec: Spec, seed: int) -> optuna.samplers.BaseSampler:
    name = spec.sampler_name
    if name not in SAMPLERS:
        raise InputError(f"unknown sampler. {suggest(name, [*SAMPLERS, 'grid'])}", ("sampler",))
    try:
        with warnings.catch_warnings(action="ignore"):
            return SAMPLERS[name](seed=seed, **spec.sampler[name])
    except (TypeError, ValueError) as error:
        raise InputError(f"Optuna refused these options: {error}", ("sampler", name)) from None


class Sampler:
    def __init__(self, spec: Spec) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._spec = spec
        self._parameters = spec.space.parameters
        self._distributions = {
            n: distribution(self._parameters[n].domain) for n in spec.space.swept
        }
        self._study = optuna.create_study(
            directions=["maximize" if o.sign > 0 else "minimize" for o in spec.objectives]
        )
        self._known: dict[str, optuna.trial.FrozenTrial] = {}

    def draw(self, place: tuple[int, ...], pinned: Mapping[str, Any], blind: bool) -> Params:
        """A point with the `pinned` values. A `blind` draw is random, whatever the sampler."""
        seed = zlib.crc32(repr((self._spec.seed, *place)).encode())
        if blind:
            random = optuna.samplers.RandomSampler(seed)
            # A random draw looks at neither the study nor the trial.
            return self._point(pinned, lambda n, d: random.sample_independent(None, None, n, d))
        self._study.sampler = create_sampler(self._spec, seed)
        trial = self._study.ask()
        point = self._point(pinned, trial._suggest)
        # The point comes back through `observe` if it is used.
        self._study.tell(trial, state=OptunaState.FAIL)
        return point

    def observe(self, key: str, members: list[TrialState]) -> None:
        """Tells the sampler how a set stands now."""
        if key not in self._known:
            point = members[0].point or {}
            active = {name: d for name, d in self._distributions.items() if name in point}
            params = {name: encode(self._parameters[name].domain, point[name]) for name in active}
            self._study.add_trial(
                optuna.trial.create_trial(
                    state=OptunaState.RUNNING, params=params, distributions=active
                )
            )
            self._known[key] = self._study._storage._studies[0].trials[-1]  # type: ignore[attr-defined]
        known = self._known[key]
        known.state, known.values = self._standing(members)

    def _standing(self, members: list[TrialState]) -> tuple[OptunaState, list[float] | None]:
        objectives = self._spec.objectives
        if any(trial.status == "diverged" for trial in members):
            # Optuna ignores a failed trial, but learns to avoid a bad one.
            return OptunaState.COMPLETE, [-objective.sign * math.inf for objective in objectives]
        if any(trial.status in UNFINISHED for trial in members):
            return OptunaState.RUNNING, None
        values = [mean_value(members, objective.metric) for objective in objectives]
        if None in values:
            return OptunaState.FAIL, None
        return OptunaState.COMPLETE, [value for value in values if value is not None]

    def _point(self, pinned: Mapping[str, Any], sample: Any) -> Params:
        def choose(parameter: Parameter) -> Any:
            name, domain = parameter.name, parameter.domain
            if name in pinned:
                return pinned[name]
            if not parameter.swept:
                return next(domain.values())
            return decode(domain, sample(name, self._distributions[name]))

        return self._spec.space.point(choose)

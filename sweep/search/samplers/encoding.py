"""Translates parameters and their values to Optuna's terms, and back."""

from collections.abc import Callable, Mapping
from typing import Any

from optuna import distributions as kinds
from optuna.distributions import BaseDistribution

from sweep.spec.domains import Choice, Domain, canonical
from sweep.spec.space import Parameter, Params, Space


class Encoding:
    """How Optuna sees one parameter, whose values are `domain`.

    With `as_text`, choices are sorted JSON text, so that their order and types change no draw.
    Otherwise only lists and mappings become text, unless Optuna would then confuse two choices,
    as it does 1 and true.
    """

    def __init__(self, domain: Domain, as_text: bool) -> None:
        self.domain = domain
        self.distribution: BaseDistribution
        if isinstance(domain, Choice):
            labels = {t: t if isinstance(v, list | dict) else v for t, v in domain.by_text.items()}
            if as_text or len(set(labels.values())) < len(labels):
                labels = {text: text for text in sorted(labels)}
            self._labels = labels
            self._values = {label: domain.by_text[text] for text, label in labels.items()}
            self.distribution = kinds.CategoricalDistribution(list(self._values))
            return
        high = domain.high if domain.step is None else domain.at(int(domain.size) - 1)
        kind: Any = kinds.IntDistribution if domain.integer else kinds.FloatDistribution
        self.distribution = kind(domain.low, high, domain.log, domain.step)

    def encode(self, value: Any) -> Any:
        """Optuna's form of one of the parameter's values."""
        return self._labels[canonical(value)] if isinstance(self.domain, Choice) else value

    def decode(self, drawn: Any) -> Any:
        """The parameter's value for what Optuna has drawn."""
        domain = self.domain
        return self._values[drawn] if isinstance(domain, Choice) else domain.nearest(drawn)


class SpaceEncoding(dict[str, Encoding]):
    """The `Encoding` of each swept case, by its label. Optuna never sees the fixed ones."""

    def __init__(self, space: Space, as_text: bool = False) -> None:
        cases = [case for name in space.swept for case in space.parameters[name].cases]
        super().__init__({c.label: Encoding(c.domain, as_text) for c in cases if c.swept})
        self._space = space

    def encode(self, params: Params) -> Params:
        """Optuna's form of the swept values in `params`."""
        given, parameters = self._space.fixed | params, self._space.parameters
        cases = (parameters[name].case_for(given) for name in params if name in parameters)
        return {c.label: self[c.label].encode(params[c.name]) for c in cases if c and c.swept}

    def configuration(
        self, pinned: Mapping[str, Any], sample: Callable[[str, BaseDistribution], Any]
    ) -> Params:
        """A configuration with the `pinned` values. `sample` draws each other active parameter."""

        def choose(parameter: Parameter) -> Any:
            label = parameter.label
            if parameter.name in pinned:
                return pinned[parameter.name]
            if not parameter.swept:
                return next(parameter.domain.values())
            return self[label].decode(sample(label, self[label].distribution))

        return self._space.configuration(choose)

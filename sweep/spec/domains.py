"""The values that one parameter can take."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeGuard

from sweep.spec.values import has_integer_key

_ENCODER = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def canonical(value: Any) -> str:
    """One text for each value. It tells 1, 1.0 and true apart, as libraries often do.

    The text is JSON, except that an integer key has no quotes, as in YAML.
    """
    if not has_integer_key(value):
        return _ENCODER.encode(value)
    if isinstance(value, list):
        return f"[{','.join(map(canonical, value))}]"
    pairs = sorted(f"{canonical(key)}: {canonical(item)}" for key, item in value.items())
    return f"{{{', '.join(pairs)}}}"


def is_number(value: Any) -> TypeGuard[float]:
    """Whether `value` is an integer or a float. A boolean is neither."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def same(a: Any, b: Any) -> bool:
    """Equality as a person means it: 0 is 0.0, but true is not 1."""
    return a == b if is_number(a) and is_number(b) else canonical(a) == canonical(b)


@dataclass(frozen=True)
class Choice:
    """Listed values, each under its canonical text. A fixed value is a choice of one."""

    by_text: dict[str, Any]

    @property
    def size(self) -> float:
        """How many values there are."""
        return len(self.by_text)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every value is a number."""
        return all(map(is_number, self.values()))

    def values(self) -> Iterator[Any]:
        """The values, in the file's order."""
        return iter(self.by_text.values())

    def spelling(self, value: Any) -> Any:
        """This domain's own spelling of `value`. Raises LookupError if it lies outside."""
        if (text := canonical(value)) in self.by_text:
            return self.by_text[text]
        for choice in self.values() if is_number(value) else ():
            if is_number(choice) and choice == value:
                return choice
        raise LookupError(value)

    def __str__(self) -> str:
        return ", ".join(
            value if isinstance(value, str) else text for text, value in self.by_text.items()
        )


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included."""

    low: float
    high: float
    integer: bool
    log: bool = False
    step: float | None = None
    is_numeric = True

    @cached_property
    def size(self) -> float:
        """How many values there are, which is infinite without a step."""
        if self.step is None:
            return 1 if self.low == self.high else math.inf
        return int((_exact(self.high) - _exact(self.low)) / _exact(self.step)) + 1

    def at(self, index: int) -> float:
        """The value that lies `index` steps above `low`."""
        # Decimal, so that the third step of 0.1 is 0.3 and not 0.30000000000000004.
        value = _exact(self.low) + index * _exact(self.step or 0)
        return int(value) if self.integer else float(value)

    def values(self) -> Iterator[Any]:
        """Every value of a range that has a step, in rising order."""
        return map(self.at, range(int(self.size)))

    def nearest(self, value: float) -> float:
        """The value of this range that is closest to `value`."""
        value = min(max(value, self.low), self.high)
        if self.step is None:
            return float(value)
        return self.at(min(round((value - self.low) / self.step), int(self.size) - 1))

    def spelling(self, value: Any) -> Any:
        """This domain's own spelling of `value`. Raises LookupError if it lies outside."""
        if is_number(value) and self.low <= value <= self.high and self.nearest(value) == value:
            return self.nearest(value)
        raise LookupError(value)

    def __str__(self) -> str:
        stepped = self.step is not None and not (self.integer and self.step == 1)
        return (
            f"{'int' if self.integer else 'float'} {self.low:g} to {self.high:g}"
            f"{', log' if self.log else ''}{f', step {self.step:g}' if stepped else ''}"
        )


Domain = Choice | Range


def outline(domains: list[Domain]) -> Domain:
    """The range that spans these domains if there is one, or else their choices and ends."""
    ranges = [domain for domain in domains if isinstance(domain, Range)]
    marks = [v for d in domains for v in ((d.low, d.high) if isinstance(d, Range) else d.values())]
    if not (ranges and all(is_number(mark) and math.isfinite(mark) for mark in marks)):
        return Choice({canonical(mark): mark for mark in marks})
    low, high, integer = min(marks), max(marks), all(isinstance(mark, int) for mark in marks)
    log = low > 0 and any(each.log for each in ranges)
    return Range(low, high, True, log, 1) if integer else Range(float(low), float(high), False, log)


def _exact(number: float) -> Decimal:
    return Decimal(repr(number))

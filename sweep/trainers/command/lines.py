"""What one line of a program's output says: an epoch, some metrics, or nothing."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

from sweep.errors import InputError, suggest
from sweep.spec.schema import Spec

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08+")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# Not the start of a time, a version, a date, a fraction or a word.
_VALUE = rf"(?:[a-z_.\d]{{1,20}}\()?(?P<value>(?>{_NUMBER}))(?!\w|[.:/-]\d)"
_PART = r"(?:(?P<part>train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev|best) )?"
_EPOCH = re.compile(
    r"(?<![\w-])epoch['\"]?[ :=#\[]{0,8}(?P<number>\d{1,9}(?:\.\d+)?)(?P<of> ?/ ?\d+)?", re.I
)
_ABOUT_THE_BEST = re.compile(r"\bbest\b|best_epoch", re.I)
_PROGRESS_BAR = re.compile(r"\s*(\d+)/(\d+|Unknown) ")
_STEP = re.compile(
    r"(?<![\w/])(?:global_)?(?:step|batch|iter|iteration)\W{0,4}\d|\[\d+/\d+ ?\(", re.I
)
_COUNTERS = ("epoch", "epochs", "step", "global_step", "batch", "iter", "iteration")


class Weight(IntEnum):
    """A value replaces one of the same name and epoch unless that one weighs more."""

    PARTIAL = 0  # from within an epoch
    PLAIN = 1
    FINAL = 2  # its line names the epoch, or is a finished progress bar


class Line(NamedTuple):
    label: int | None  # the epoch, as the program counts
    metrics: dict[str, float]
    weight: Weight


class LineReader:
    def __init__(self, spec: Spec) -> None:
        objectives = [objective.metric for objective in spec.objectives]
        # A group cannot be called val/loss, and `Val Loss` is plainly the objective val_loss.
        self._objectives = {f"train_{_plain(name)}": name for name in objectives}
        self._objectives |= {_plain(name): name for name in objectives}
        self._exact, self._first_objective = set(objectives), objectives[0]
        self._own = _compile(spec.metrics, objectives) if spec.metrics else None
        names = "|".join([*map(re.escape, objectives), r"[a-z_][\w./@-]{0,79}+"])
        self._pair = re.compile(
            rf"(?<![\w./@-]){_PART}(?P<name>{names})['\"]?(?P<sign> ?= {{0,8}}|: {{0,8}}){_VALUE}",
            re.I,
        )

    def read(self, text: str, is_overwritten: bool = False) -> Line | None:
        """`is_overwritten` is for a line that ends in a carriage return, as a moving bar does."""
        text = _COLOURS.sub("", text)
        epoch, metrics, weight = self._match(text) if self._own else self._guess(text)
        if epoch is None and not metrics:
            return None
        if is_overwritten or (epoch or 0) % 1:
            weight = Weight.PARTIAL
        elif epoch is not None and weight == Weight.PLAIN:
            weight = Weight.FINAL
        named = {self._name(name, metrics): value for name, value in metrics.items()}
        return Line(None if epoch is None else math.ceil(epoch), named, weight)

    def _match(self, text: str) -> tuple[float | None, dict[str, float], Weight]:
        assert self._own
        metrics = {}
        for match in self._own.finditer(text):
            for name, value in (match.groupdict() or {self._first_objective: match[1]}).items():
                if number := re.match(_NUMBER, (value or "").strip(), re.I):
                    metrics[name] = float(number[0])
        epoch = metrics.pop("epoch", math.nan)
        return epoch if math.isfinite(epoch) else None, metrics, Weight.PLAIN

    def _guess(self, text: str) -> tuple[float | None, dict[str, float], Weight]:
        pairs = _json_pairs(text) or (self._pairs(text) if "=" in text or ":" in text else ())
        metrics = {k: v for k, v in pairs if k.rpartition("/")[2].lower() not in _COUNTERS}
        label = _EPOCH.search(text)
        if not (label or metrics):
            return None, {}, Weight.PLAIN
        if label and _ABOUT_THE_BEST.search(text, 0, label.start()):
            return None, {}, Weight.PLAIN
        # `Resuming from epoch 3` opens no epoch. A heading, or a line with figures, does.
        if label and not (metrics or label["of"] or not re.search(r"[a-z]", text[: label.start()])):
            label = None
        weight = Weight.PARTIAL if _STEP.search(text) else Weight.PLAIN
        if bar := _PROGRESS_BAR.match(text):
            weight = Weight.FINAL if bar[1] == bar[2] else Weight.PARTIAL
        return float(label["number"]) if label else None, metrics, weight

    def _pairs(self, text: str) -> Iterator[tuple[str, float]]:
        for match in self._pair.finditer(text):
            name = f"{match['part']}_{match['name']}".lower() if match["part"] else match["name"]
            is_place = match["sign"] == ":" and match["value"].isdigit()  # as in port.cc:153
            if not is_place or _plain(name) in self._objectives:
                yield name, float(match["value"])

    def _name(self, name: str, others: Mapping[str, float]) -> str:
        objective = name if name in self._exact else self._objectives.get(_plain(name), name)
        return name if objective in others else objective


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower())


def _json_pairs(text: str) -> list[tuple[str, float]]:
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError, OverflowError):
            return list(_numbers(json.loads(text)))
    return []


def _numbers(found: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in found.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif type(value) in (int, float) or str(value).lower() in ("nan", "inf", "infinity"):
            yield prefix + name, float(value)


def _compile(source: str, objectives: list[str]) -> re.Pattern[str]:
    key = ("metrics",)
    try:
        pattern = re.compile(source)
    except re.error as error:
        raise InputError(f"this is not a regular expression: {error}.", key) from None
    if pattern.groups == 1 and not pattern.groupindex and len(objectives) == 1:
        return pattern
    for name in objectives:
        if _plain(name) not in map(_plain, pattern.groupindex):
            hint = suggest(name, pattern.groupindex)
            raise InputError(
                f"it has no group for the objective {name}. Add (?P<{_plain(name)}>\\S+)."
                + (f" {hint}" if hint.endswith("?") else ""),
                key,
            )
    return pattern

"""What one line of a program's output says: an epoch, some metrics, or nothing."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

from sweep.errors import InputError, RefusedError, did_you_mean
from sweep.spec.schema import Spec
from sweep.trainers.command.numbering import Metrics

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08+")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_WRITTEN = re.compile(rf"{_NUMBER}(?:,\d+(?:\.\d+)?(?:e[-+]?\d+)?)*", re.I)
# Not a lone 1,234, since much of the world means 1.234 by it.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})")
# Perhaps wrapped, as in tensor(0.3). Not the start of a time, version, date, fraction or word.
_VALUE = rf"(?:[a-z_.\d]{{1,20}}\()?(?P<value>(?>{_WRITTEN.pattern}))(?!\w|[.:/-]\d)"
_PARTS = r"train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev"
_PREFIX = rf"(?P<best>best )?(?:(?P<part>{_PARTS})[.:\]]? {{1,8}})?"
_NAMES_ITS_PART = re.compile(rf"(?<![a-z])(?:{_PARTS}|best)(?![a-z])", re.I)
_EPOCH = re.compile(
    r"(?<![\w-])epoch['\"]?[ :=#\[]{0,8}"
    r"(?P<number>[1-9]\d{0,2},\d{3}(?![\d.])|\d{1,9}(?:\.\d+)?)(?P<of> ?/ ?\d+)?",
    re.I,
)
_TQDM_ENDING = re.compile(r"\[\d+:[\d:]+[<,][^\]]{0,999}\]")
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
    metrics: Metrics
    weight: Weight


class _Figure(NamedTuple):
    name: str
    written: str
    start: int = 0  # in its line


class LineReader:
    def __init__(self, spec: Spec) -> None:
        objectives = [objective.metric for objective in spec.objectives]
        # A group cannot be called val/loss, and `Val Loss` is plainly the objective val_loss.
        self._objectives = {f"train_{_canonical(name)}": name for name in objectives}
        self._objectives |= {_canonical(name): name for name in objectives}
        self._exact, self.objective = set(objectives), objectives[0]
        self._pattern = _compile(spec.metrics, objectives) if spec.metrics else None
        names = "|".join([*map(re.escape, objectives), r"[a-z_][\w./@-]{0,79}+"])
        self._pair = re.compile(
            rf"(?<![\w./@-]){_PREFIX}(?P<name>{names})['\"]?"
            rf"(?P<sign> ?= {{0,8}}|: {{0,8}}){_VALUE}",
            re.I,
        )

    def read(self, text: str, is_overwritten: bool = False) -> Line | None:
        """`is_overwritten` is for a line that ends in a carriage return, as a moving bar does."""
        text = _COLOURS.sub("", text)
        epoch, metrics, weight = (
            self._match(self._pattern, text) if self._pattern else self._guess(text)
        )
        if epoch is None and not metrics:
            return None
        if is_overwritten or (epoch or 0) % 1:
            weight = Weight.PARTIAL
        elif epoch is not None and weight == Weight.PLAIN:
            weight = Weight.FINAL
        return Line(None if epoch is None else math.ceil(epoch), metrics, weight)

    def _match(self, pattern: re.Pattern[str], text: str) -> tuple[float | None, Metrics, Weight]:
        figures = []
        groups = pattern.groupindex or {self.objective: 1}
        for match in pattern.finditer(text):
            for name, group in groups.items():
                value, start = (match[group] or "").strip(), match.start(group)
                if value.lstrip("+-").isdigit() and match.end(group) == match.end():
                    # A group such as [\d.]+ stops at a comma that may be part of the number.
                    value += re.split(r"[^,\d.]|^\.", text[match.end() :], maxsplit=1)[0]
                if number := _WRITTEN.match(value):
                    figures.append(_Figure(name, number[0], start))
        metrics = self._metrics(figures, text)
        epoch = metrics.pop("epoch", math.nan)
        return epoch if math.isfinite(epoch) else None, metrics, Weight.PLAIN

    def _guess(self, text: str) -> tuple[float | None, Metrics, Weight]:
        label = _EPOCH.search(text)
        if label and _ABOUT_THE_BEST.search(text, 0, label.start()):
            return None, {}, Weight.PLAIN
        figures = _json_figures(text) or (self._pairs(text) if "=" in text or ":" in text else ())
        metrics = self._metrics([each for each in figures if not _is_counter(each.name)], text)
        if not (label or metrics):
            return None, {}, Weight.PLAIN
        # `Resuming from epoch 3` opens no epoch. A heading, or a line with figures, does.
        if label and not (metrics or label["of"]) and re.search(r"[a-z]", text[: label.start()]):
            label = None
        weight = Weight.PARTIAL if _STEP.search(text) else Weight.PLAIN
        if bar := _PROGRESS_BAR.match(text):
            weight = Weight.FINAL if bar[1] == bar[2] else Weight.PARTIAL
        return float(label["number"].replace(",", "")) if label else None, metrics, weight

    def _pairs(self, text: str) -> Iterator[_Figure]:
        part = None  # in `val Loss: 1 Acc: 0.7`, both are about validation
        for match in self._pair.finditer(text):
            name, part = match["name"], match["part"] or part
            is_apart = not match["part"] and (_is_counter(name) or _NAMES_ITS_PART.search(name))
            if part and not is_apart:
                name = f"{part}_{name}".lower()
            if match["best"]:
                name = f"best_{name}".lower()
            is_line_number = match["sign"] == ":" and match["value"].isdigit()  # as in port.cc:153
            if not is_line_number or _canonical(name) in self._objectives:
                yield _Figure(name, match["value"], match.start())

    def _metrics(self, figures: list[_Figure], text: str) -> Metrics:
        """A figure that is in doubt is left out, unless trials are ranked on it."""
        if not figures:
            return {}
        # What is printed while a tqdm bar is showing lands on the bar's line, and is newer.
        seam = bar.end() if (bar := _TQDM_ENDING.search(text)) else 0
        names = {figure.name for figure in figures}
        metrics: Metrics = {}
        first: dict[tuple[str, bool], float] = {}
        doubtful = set()
        for printed, written, start in figures:
            name = self._name(printed, names)
            if "," in written and not _THOUSANDS.fullmatch(written):
                doubt = f"as {written}, where a comma could mean several things"
                cure = "Print it with a decimal point, or set `metrics` to match only the number"
            else:
                metrics[name] = value = float(written.replace(",", ""))
                earlier = first.setdefault((name, start < seam), value)
                if earlier == value or (math.isnan(earlier) and math.isnan(value)):
                    continue
                doubt = f"twice on one line, as {earlier:g} and {value:g}"
                cure = "Set `metrics` to a regular expression that matches only the one to rank on"
            if name in self._exact:
                message = f"the command printed {name} {doubt}. {cure}. The line: {text!r:.300}"
                raise RefusedError(message, ("metrics" if self._pattern else "command",))
            doubtful.add(name)
        return {name: value for name, value in metrics.items() if name not in doubtful}

    def _name(self, name: str, others: set[str]) -> str:
        """The objective that `name` means, unless its line has that objective as well."""
        objective = name if name in self._exact else self._objectives.get(_canonical(name), name)
        return name if objective in others else objective


def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower())


def _canonical(name: str) -> str:
    return re.sub(r"^(?:(val)id(?:ation)?|(train)ing)_", r"\1\2_", _snake_case(name))


def _is_counter(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _COUNTERS


def _json_figures(text: str) -> list[_Figure]:
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError, OverflowError):
            return list(_numbers(json.loads(text)))
    return []


def _numbers(found: dict[str, Any], prefix: str = "") -> Iterator[_Figure]:
    for name, value in found.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif type(value) in (int, float) or str(value).lower() in ("nan", "inf", "infinity"):
            yield _Figure(prefix + name, str(value))


def _compile(source: str, objectives: list[str]) -> re.Pattern[str]:
    key = ("metrics",)
    try:
        pattern = re.compile(source)
    except re.error as error:
        raise InputError(f"this is not a regular expression: {error}.", key) from None
    if pattern.groups == 1 and not pattern.groupindex and len(objectives) == 1:
        return pattern
    for name in objectives:
        if _snake_case(name) not in map(_snake_case, pattern.groupindex):
            cure = f"Add (?P<{_snake_case(name)}>\\S+). {did_you_mean(name, pattern.groupindex)}"
            raise InputError(
                f"it has no group for the objective {name}. {cure}".rstrip(),
                key,
            )
    return pattern

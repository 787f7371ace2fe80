"""What one line of a program's output says: an epoch, some metrics, or nothing."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from sweep.errors import InputError, did_you_mean
from sweep.reporting import TAG

Metrics = dict[str, float]

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
EPOCH = re.compile(
    r"(?<![\w-])epoch['\"]?[ :=#\[]{0,8}['\"]?"
    r"(?P<number>(?>[1-9]\d{0,2},\d{3}(?![\d.])|\d{1,9}(?:\.\d+)?(?:e-\d+)?))"
    r"(?!%)(?P<of> ?/ ?\d+)?",
    re.I,
)
STEP = re.compile(
    r"(?<![\w/])(?:global_)?(?:step|batch|iter|iteration)\W{0,5}\d|\[\d+/\d+ ?\(|^\W*\d+/\d+[] ]",
    re.I,
)
_WRITTEN = re.compile(rf"{NUMBER}(?:,\d+(?:\.\d+)?(?:e[-+]?\d+)?)*", re.I)
# Not a lone 1,234, since much of the world means 1.234 by it.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})")
# Perhaps quoted, or wrapped as in tensor(0.3). Not the start of a time, date, fraction or word.
_VALUE = rf"(?:['\"]|[a-z_.\d]{{1,20}}\()?(?P<value>(?>{_WRITTEN.pattern}))(?!\w|[.:/-]\d)"
_PARTS = r"train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev"
_PREFIX = rf"(?P<best>best )?(?:(?P<part>{_PARTS})[.:\]]? {{1,8}})?"
_NAMES_ITS_PART = re.compile(rf"(?<![a-z])(?:{_PARTS}|best)(?![a-z])", re.I)
_ABOUT_THE_BEST = re.compile(r"\bbest\b|best_epoch", re.I)
_KERAS_BAR = re.compile(r"\s*(\d+)/(\d+|Unknown) (?:.*(?P<timed>s/step|ETA: )|.*- \w+: )")
_WORD = re.compile(r"\b[^\W\d]+\b")
_STEPS = ("step", "global_step", "iter", "iteration", "batch")
_COUNTERS = ("epoch", "epochs", *_STEPS)
_FEWEST_DIGITS = 3  # with fewer, a training accuracy of 1.0 would pass for a rounded 0.96


class Doubt(Exception):
    """The output can be read in more than one way. The message says what the program did."""


class CountsAgain(Doubt):
    """The program's count of epochs went back, as it does for another fold."""


class Unnumbered(Doubt):
    """Nothing shows which epoch a value of the objective belongs to, if it belongs to any."""


class StartsOver(Doubt):
    """A resumed program counted from its first epoch: it may or may not have loaded its work."""


class Kind(Enum):
    """What sort of line some figures are on."""

    PLAIN = auto()
    STEP = auto()  # it counts steps or batches
    BAR = auto()  # one drawing of a progress bar
    KERAS = auto()  # the first drawing of a bar of Keras's, which has metrics if it is finished
    KERAS_AGAIN = auto()  # a later drawing of that bar


class Line(NamedTuple):
    """What a line of output, or a row of a log file, says."""

    label: float | None  # the epoch, as the program counts
    metrics: Metrics
    kind: Kind = Kind.PLAIN
    wording: str = ""  # the words before the objective, which tell one `print` from another
    step: float | None = None  # how far training had gone, if a record says


class Figure(NamedTuple):
    """A named number, as it was written."""

    name: str
    written: str
    start: int = 0  # where the number is in its line


class PlainReader:
    """Reads the forms that need no setting: `name=value`, `name: value`, dicts and Keras's bars."""

    def __init__(self, objectives: list[str]) -> None:
        self._objectives = objectives
        # As in Keras, the objective `loss` means the training loss.
        self._spellings = {f"train_{canonical(name)}": name for name in objectives}
        self._spellings |= spellings(objectives)
        names = "|".join([*map(re.escape, objectives), r"[a-z_][\w./@-]{0,79}+"])
        self._pair = re.compile(
            rf"(?<![\w./@-]){_PREFIX}(?P<name>{names})['\"]?"
            rf"(?P<sign> ?= {{0,8}}|: {{0,8}}){_VALUE}",
            re.I,
        )

    def read(self, text: str, is_bar: bool = False) -> Line | None:
        """`is_bar` says that `text` is a drawing of a progress bar."""
        keras = _KERAS_BAR.match(text)
        if keras and (is_bar or keras["timed"] or keras[1] == keras[2]):
            figures = self.figures(text) if keras[1] == keras[2] and not is_bar else []
            return Line(None, _metrics(figures, self._objectives), Kind.KERAS)
        kind = Kind.BAR if is_bar else Kind.STEP if STEP.search(text) else Kind.PLAIN
        if found := _json_object(text):
            label, metrics, *_ = read_record(found, self._spellings)
            return Line(label, metrics, kind, " ".join(_texts(found)))
        count = EPOCH.search(text)
        if count and _ABOUT_THE_BEST.search(text, 0, count.start()):
            return None
        figures = self.figures(text)
        # `Resuming from epoch 3` opens no epoch. A heading, or a line with figures, does.
        if count and not (figures or count["of"]) and re.search(r"[a-z]", text[: count.start()]):
            count = None
        if not (count or figures):
            return None
        start = next((each.start for each in figures if each.name == self._objectives[0]), 0)
        label = float(count["number"].replace(",", "")) if count else None
        wording = "" if count else " ".join(_WORD.findall(text, 0, start))
        return Line(label, _metrics(figures, self._objectives), kind, wording)

    def figures(self, text: str) -> list[Figure]:
        """Each `name=value` and `name: value` in `text`, with objectives under their own names."""
        figures = list(self._pairs(text)) if "=" in text or ":" in text else []
        return _respelled([each for each in figures if not _is_counter(each.name)], self._spellings)

    def _pairs(self, text: str) -> Iterator[Figure]:
        part = None  # in `val Loss: 1 Acc: 0.7`, both are about validation
        for match in self._pair.finditer(text):
            name, part = match["name"], match["part"] or part
            is_apart = not match["part"] and (_is_counter(name) or _NAMES_ITS_PART.search(name))
            if part and not is_apart:
                name = f"{part}_{name}".lower()
            if match["best"]:
                name = f"best_{name}".lower()
            is_line_number = match["sign"] == ":" and match["value"].isdigit()  # as in port.cc:153
            if not is_line_number or canonical(name) in self._spellings:
                yield Figure(name, match["value"], match.start("value"))


class PatternReader:
    """Reads lines by the regular expression that the sweep file gives as `metrics`."""

    def __init__(self, source: str, objectives: list[str]) -> None:
        self._pattern, self._objectives = _compile(source, objectives), objectives
        self._spellings = spellings(objectives)

    def read(self, text: str, is_bar: bool = False) -> Line | None:
        """`is_bar` says that `text` is a drawing of a progress bar."""
        figures = []
        groups = self._pattern.groupindex or {self._objectives[0]: 1}
        for match in self._pattern.finditer(text):
            for name, group in groups.items():
                value = (match[group] or "").strip()
                if value.lstrip("+-").isdigit() and match.end(group) == match.end():
                    # A group such as [\d.]+ stops at a comma that may be part of the number.
                    value += re.split(r"[^,\d.]|^\.", text[match.end() :], maxsplit=1)[0]
                if number := _WRITTEN.match(value):
                    figures.append(Figure(name, number[0]))
        if not figures:
            return None
        metrics = _metrics(_respelled(figures, self._spellings), self._objectives)
        return Line(_label(metrics), metrics, Kind.BAR if is_bar else Kind.PLAIN)


def read_report(text: str, objectives: list[str]) -> Line | None:
    """What `sweep.report` printed on this line, if anything. A bar may come before it."""
    if TAG not in text:
        return None
    try:
        found, _ = json.JSONDecoder().raw_decode(text.partition(TAG)[2].lstrip())
        return read_record({**found}, spellings(objectives))
    except (ValueError, TypeError, RecursionError):
        raise Doubt(f"printed `{TAG.strip()}` with no JSON object after it: {text:.200}") from None


def read_record(record: Mapping[str, Any], names: Mapping[str, str]) -> Line:
    """A JSON object or a row of a table. `names` are the `spellings` of the objectives."""
    figures = _respelled(list(_numbers(record)), names)
    metrics = {name: float(written) for name, written, _ in figures}
    label = _label(metrics)
    by_last_part = {name.rpartition("/")[2].lower(): value for name, value in metrics.items()}
    step = next((by_last_part[name] for name in _STEPS if name in by_last_part), None)
    metrics = {name: value for name, value in metrics.items() if not _is_counter(name)}
    return Line(label, metrics, step=step)


def spellings(objectives: list[str]) -> dict[str, str]:
    """The objectives by their `canonical` names."""
    return {canonical(name): name for name in objectives}


@lru_cache(maxsize=1024)
def canonical(name: str) -> str:
    """The one spelling of `val_loss`, `val/loss` and `Validation Loss`."""
    return re.sub(r"^(?:(val)id(?:ation)?|(train)ing)_", r"\1\2_", group_name(name))


def group_name(name: str) -> str:
    """`name` as a group of a regular expression can have it."""
    return re.sub(r"[\W_]+", "_", name.lower())


def is_same(one: float, other: float) -> bool:
    """Whether two figures are one number, perhaps at two precisions, or are both NaN."""
    if one == other or (math.isnan(one) and math.isnan(other)):
        return True
    return any(
        float(f"{fine:.{digits}g}") == coarse
        for fine, coarse in ((one, other), (other, one))
        for digits in range(_FEWEST_DIGITS, 17)
    )


def _respelled(figures: list[Figure], names: Mapping[str, str]) -> list[Figure]:
    """Gives a figure its objective's name, unless the line has that very name as well."""
    written = {figure.name for figure in figures}
    respelled = []
    for figure in figures:
        meant = names.get(canonical(figure.name), figure.name)
        is_kept = meant in written or figure.name in names.values()
        respelled.append(figure if is_kept else figure._replace(name=meant))
    return respelled


def _metrics(figures: Iterable[Figure], objectives: list[str]) -> Metrics:
    """A figure that is in doubt is left out, unless trials are ranked on it."""
    metrics: Metrics = {}
    doubts = {}
    for name, written, _ in figures:
        value = float(written.replace(",", "")) if _is_clear(written) else None
        if value is None:
            doubts[name] = f"as {written}, where a comma could mean several things"
        elif not is_same(metrics.setdefault(name, value), value):
            doubts[name] = f"twice on one line, as {metrics[name]:g} and {value:g}"
    for name in (name for name in objectives if name in doubts):
        raise Doubt(f"printed {name} {doubts[name]}")
    return {name: value for name, value in metrics.items() if name not in doubts}


def _is_clear(written: str) -> bool:
    return "," not in written or bool(_THOUSANDS.fullmatch(written))


def _label(metrics: Metrics) -> float | None:
    """Takes the epoch out of `metrics`."""
    name = next((name for name in metrics if name.rpartition("/")[2].lower() == "epoch"), "epoch")
    label = metrics.pop(name, math.nan)
    return label if 0 <= label < math.inf else None


def _is_counter(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _COUNTERS


def _json_object(text: str) -> dict[str, Any] | None:
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _texts(record: Mapping[str, Any]) -> list[str]:
    """The plain words among a record's values, such as the `val` of `"split": "val"`."""
    return [value for value in record.values() if isinstance(value, str) and _is_word(value)]


def _is_word(text: str) -> bool:
    return text.isalpha() and not re.fullmatch(NUMBER, text, re.I)


def _numbers(record: Mapping[str, Any], prefix: str = "") -> Iterator[Figure]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif re.fullmatch(NUMBER, written := str(value).strip(), re.I):
            yield Figure(prefix + name, written)


def _compile(source: str, objectives: list[str]) -> re.Pattern[str]:
    key = ("metrics",)
    try:
        pattern = re.compile(source)
    except re.error as error:
        cure = f" For a file, write {{file: '{source}'}}." if source.startswith("*") else ""
        raise InputError(f"this is not a regular expression: {error}.{cure}", key) from None
    if pattern.groups == 1 and not pattern.groupindex and len(objectives) == 1:
        return pattern
    for name in objectives:
        if group_name(name) not in map(group_name, pattern.groupindex):
            cure = f"Add (?P<{group_name(name)}>\\S+). {did_you_mean(name, pattern.groupindex)}"
            if not pattern.groups and "." in source:
                cure = f"For a file, write {{file: '{source}'}}."
            raise InputError(f"it has no group for the objective {name}. {cure}".rstrip(), key)
    return pattern

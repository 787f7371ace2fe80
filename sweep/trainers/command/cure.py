"""What to tell the user when a command's output is in doubt: its lines, and the `metrics` to add.

Nothing here decides a score. Each `metrics` that is offered has been tried on what was printed.
"""

import glob
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from sweep.spec.schema import Spec
from sweep.trainers.command.epochs import Place
from sweep.trainers.command.formats import is_events
from sweep.trainers.command.lines import (
    EPOCH,
    NUMBER,
    STEP,
    CountsAgain,
    Doubt,
    PlainReader,
    Unnumbered,
    canonical,
    group_name,
)
from sweep.trainers.command.logs import Logs, matching_files
from sweep.trainers.command.rehearsal import Reading, rehearse

_MAX_SIGHTINGS = 100
_MAX_LINES = 2000  # on which an offer is tried
_MAX_OFFERS = 4
_MAX_VALUES = 6  # shown of those that an offer reads
_LOG_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".txt", ".log")
_NUMBER = re.compile(rf"(?<![^\W\d])(?:{NUMBER})(?![a-z]{{3}})", re.I)  # not the start of `info`
_TOKEN = re.compile(rf"\s*(?P<number>{_NUMBER.pattern})|\s+|\w+|.", re.I)
_VALUE = r"[-+.\w]+"
_EPOCH_GROUP = r"(?P<epoch>[\d.]+)"
_UNNAMED = re.compile(rf"\s*(?:(?:mean|average)\W+?)?(?={NUMBER}\s*$)", re.I)
_BEFORE_PERCENTAGE = re.compile(r"\d+/\d+ \((?=[\d.]+%)")  # as in 98/200 (49%)


@dataclass
class _Sighting:
    """The latest of the lines that lead up to an objective's value in the same words."""

    objective: str
    text: str
    start: int  # of the value
    is_named: bool  # whether `PlainReader` takes it for the objective
    count: int = 1


class Evidence:
    """A sample of the lines that may hold the objectives, in an attempt that began at `place`."""

    def __init__(self, spec: Spec, place: Place) -> None:
        self._spec, self._place = spec, place
        objectives = [objective.metric for objective in spec.objectives]
        self._objectives, self._reader = objectives, PlainReader(objectives)
        self._mentions = {name: _mention(name) for name in objectives}
        self._last_words = {name: canonical(name).rpartition("_")[2] for name in objectives}
        self._sightings: dict[tuple[str, str], _Sighting] = {}
        self._heading = ""  # the latest line that begins with an epoch
        self._bar: _Sighting | None = None
        self._bar_changes_midway = False
        self._unnamed: _Sighting | None = None  # a line that is only a number, or a mean
        self._lines: deque[tuple[str, bool]] = deque(maxlen=_MAX_LINES)

    def has_cure(self, folder: Path) -> bool:
        """Whether a `metrics` would find the objective in the lines, or in a log in `folder`."""
        offers = self._line_offers(self._ranked(Doubt()), Doubt())
        return any(offers) or any(self._file_offers(folder))

    def add(self, text: str, is_bar: bool) -> None:
        """Takes a line of output, or a drawing of a bar."""
        lower = text.lower()
        found: list[_Sighting] = []
        for name, last_word in self._last_words.items():
            if last_word in lower:
                found += self._find(name, text)
        if not (found or is_bar) and EPOCH.match(text):
            self._heading = text
        if not (found or is_bar) and (unnamed := _UNNAMED.match(text)):
            count = self._unnamed.count + 1 if self._unnamed else 1
            self._unnamed = _Sighting(self._objectives[0], text, unnamed.end(), False, count)
            self._lines.append((text, is_bar))
        elif any(word in lower for word in ("epoch", *self._last_words.values())):
            self._lines.append((text, is_bar))
        for sighting in found:
            if not is_bar:
                self._count(sighting)
            elif sighting.objective == self._objectives[0] and sighting.is_named:
                has_changed = self._bar is not None and _value(self._bar) != _value(sighting)
                self._bar_changes_midway |= has_changed and "100%" not in text
                self._bar = sighting

    def explain(self, doubt: Doubt, folder: Path) -> str:
        """The whole message about `doubt`, for the trial whose folder is `folder`."""
        objective, candidates = self._objectives[0], self._ranked(doubt)
        shown = dict.fromkeys(each.text for each in (self._bar, *candidates) if each)
        parts = [f"the command {doubt}, so its score is in doubt."]
        if shown:
            parts += ["It printed:", "\n".join(f"    {t.strip():.300}" for t in [*shown][:5])]
        offers = chain(self._file_offers(folder), self._line_offers(candidates, doubt))
        for meaning, setting in islice(chain(offers, self._bar_offers()), _MAX_OFFERS):
            parts += [f"To {meaning}, add this to the sweep file:", f"metrics: {setting}"]
        parts.append(
            f"The script can also call sweep.report({group_name(objective)}=..., epoch=...) for "
            "each epoch, or once with the mean of its folds. Or have it log into {dir}, and name "
            "that file as {file: GLOB} under `metrics`."
        )
        return "\n\n".join(parts)

    def _ranked(self, doubt: Doubt) -> list[_Sighting]:
        """The candidates for the first objective, the likeliest first."""
        found = self._candidates(self._objectives[0])
        if self._unnamed and self._unnamed.count == 1:
            found = [*found, self._unnamed]
        # Where there may be folds the summary is the likeliest, and elsewhere the epoch's own line.
        sign = 1 if isinstance(doubt, CountsAgain | Unnumbered) else -1
        return sorted(found, key=lambda each: (_is_step(each), sign * each.count))

    def _find(self, objective: str, text: str) -> Iterator[_Sighting]:
        named = {each.start for each in self._reader.figures(text) if each.name == objective}
        mentioned = {match.end() for match in self._mentions[objective].finditer(text)}
        for start in sorted(named | mentioned):
            share = _BEFORE_PERCENTAGE.match(text, start)
            yield _Sighting(objective, text, share.end() if share else start, start in named)

    def _count(self, sighting: _Sighting) -> None:
        key = (sighting.objective, _shape(sighting))
        if key in self._sightings:
            sighting.count += self._sightings[key].count
        elif len(self._sightings) >= _MAX_SIGHTINGS:
            return
        self._sightings[key] = sighting

    def _candidates(self, objective: str) -> list[_Sighting]:
        found = [each for each in self._sightings.values() if each.objective == objective]
        return [each for each in found if each.is_named] or found

    def _file_offers(self, folder: Path) -> Iterator[tuple[str, str]]:
        paths = matching_files(folder, "**/*")
        names = {glob.escape(path.name) for path in paths if path.suffix in _LOG_SUFFIXES}
        patterns = sorted({re.sub(r"\d+", "*", name) for name in names})
        for name in patterns + ["*tfevents*"] * any(map(is_events, paths)):
            with suppress(Doubt):
                lines = Logs(folder, f"**/{name}", self._objectives).new_lines(is_last=True)
                labels = [line.label for line in lines if self._objectives[0] in line.metrics]
                epochs = [label for label in labels if label is not None]
                if epochs and epochs == sorted(epochs):
                    yield "read the log that it writes", f"{{file: {_quoted(f'**/{name}')}}}"

    def _line_offers(self, candidates: list[_Sighting], doubt: Doubt) -> Iterator[tuple[str, str]]:
        for each in candidates:
            where = f"the {_value(each)} in `{each.text.strip():.100}`"
            in_turn = self._pattern(each, with_epoch=False)
            by_epoch = self._pattern(each, with_epoch=True)
            if each.count == 1:
                yield from self._tried(f"take only {where}", in_turn)
                continue
            is_numbered = by_epoch != in_turn and not isinstance(doubt, CountsAgain)
            if not is_numbered or isinstance(doubt, Unnumbered):
                meaning = f"say that each figure like {where} is an epoch of one model, not a fold"
                yield from self._tried(meaning, in_turn)
            if is_numbered:
                meaning = f"give each epoch the last figure like {where} on or below its line"
                yield from self._tried(meaning, by_epoch)
            elif isinstance(doubt, Unnumbered) and self._spec.score != "last":
                reading = self._rehearse(in_turn, score="last")
                if reading and reading.score == float(_value(each)):
                    yield f"score by the last of them, {where}", f"{_quoted(in_turn)}\nscore: last"

    def _bar_offers(self) -> Iterator[tuple[str, str]]:
        """Only for a figure that changes when the bar is full, and so is not a batch's."""
        bar = self._bar
        if bar and "%|" in bar.text and not self._bar_changes_midway:
            pattern = self._pattern(bar, with_epoch=True)
            if "(?P<epoch>" in pattern:
                meaning = "take the rounded figure that each epoch's bar ends with"
                yield from self._tried(meaning, pattern)

    def _tried(self, meaning: str, pattern: str) -> Iterator[tuple[str, str]]:
        """The offer of `pattern` with what it reads in the output, unless it reads nothing."""
        if reading := self._rehearse(pattern):
            values = [f"{value:g}" for value in reading.values]
            if len(values) > _MAX_VALUES:
                values[: -_MAX_VALUES + 1] = ["..."]
            outcome = f"here that reads {', '.join(values)} and scores {reading.score:g}"
            yield f"{meaning} ({outcome})", _quoted(pattern)

    def _rehearse(self, pattern: str, **keys: str) -> Reading | None:
        spec = self._spec.model_copy(update={"metrics": pattern, **keys})
        return rehearse(spec, self._place, self._lines)

    def _pattern(self, sighting: _Sighting, with_epoch: bool) -> str:
        """The regular expression for lines like that of `sighting`, and for other objectives."""
        own = EPOCH.search(sighting.text) if with_epoch else None
        pattern = self._context(sighting, own.start("number") if own else None)
        if own and "(?P<epoch>" not in pattern:
            is_before = own.start() < sighting.start
            pattern = f"{_counter(own)}.*{pattern}" if is_before else f"{pattern}.*{_counter(own)}"
        others = [found[0] for found in map(self._candidates, self._objectives[1:]) if found]
        if others:  # a lookahead uses up no text, so they may share a line in any order
            pattern = "|".join(f"(?={p})" for p in [pattern, *map(self._context, others)])
        if with_epoch and not own and (heading := EPOCH.match(self._heading)):
            pattern = f"{pattern}|^{_counter(heading)}"
        return pattern

    def _context(self, sighting: _Sighting, epoch_at: int | None = None) -> str:
        """The value's group, after as little of its line as sets it apart from other figures."""
        tokens = list(_TOKEN.finditer(sighting.text, 0, sighting.start))
        pieces = [_piece(token, epoch_at) for token in tokens]
        group = f"(?P<{group_name(sighting.objective)}>{_VALUE})"
        if sighting is self._unnamed:
            return "^" + "".join(pieces) + group + r"\s*$"
        for first in reversed(range(len(tokens))):
            if tokens[first][0][0].isalpha():
                pattern = r"\b" + "".join(pieces[first:]) + group
                if self._picks_only(pattern, sighting):
                    return pattern
        return "^" + "".join(pieces) + group

    def _picks_only(self, pattern: str, sighting: _Sighting) -> bool:
        name, wanted = group_name(sighting.objective), _shape(sighting)
        seen = [*self._sightings.values(), *filter(None, [self._bar])]
        return name.isidentifier() and all(
            _shape(_Sighting(name, text, match.start(name), False)) == wanted
            for text in {each.text for each in seen}
            for match in re.finditer(pattern, text)
        )


def _mention(objective: str) -> re.Pattern[str]:
    """Matches up to a number that follows the objective's name, however that is spelt."""
    words = [re.escape(word) for word in canonical(objective).split("_")]
    # Other words may come between, as in `Test set: Average loss`.
    gap = r"(?:[\W_]{0,2}|\W(?:(?!train|val|test).){0,60}?\W)"
    name = gap.join(f"{w}(?:id|idation)?" if w == "val" else w for w in words)
    return re.compile(rf"\b{name}\W{{1,8}}?(?:(?:is|of|was) )?(?={NUMBER})", re.I)


def _shape(sighting: _Sighting) -> str:
    """What leads up to the value, less all that changes from one epoch to the next."""
    return "".join(_NUMBER.sub("0", sighting.text[: sighting.start]).split())


def _piece(token: re.Match[str], epoch_at: int | None) -> str:
    if token["number"]:
        return " *" + (_EPOCH_GROUP if token.start("number") == epoch_at else _VALUE)
    return r"\s+" if token[0].isspace() else re.escape(token[0])


def _counter(count: re.Match[str]) -> str:
    lead = count.string[count.start() : count.start("number")]
    return f"{re.escape(lead.rstrip())} *{_EPOCH_GROUP}".replace("\\ ", " ")


def _value(sighting: _Sighting) -> str:
    number = re.match(NUMBER, sighting.text[sighting.start :], re.I)
    return number[0] if number else ""


def _is_step(sighting: _Sighting) -> bool:
    return bool(STEP.search(sighting.text))


def _quoted(text: str) -> str:
    """`text` as YAML writes it with no escapes."""
    return "'" + text.replace("'", "''") + "'"

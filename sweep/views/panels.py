"""The parts of a terminal's picture of a study, each a list of lines."""

import shlex
import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence

from rich.cells import cell_len
from rich.text import Text

from sweep.results.study import Study
from sweep.spec.names import short
from sweep.store.paths import display_path
from sweep.store.state import State, TrialState
from sweep.views.advice import advise
from sweep.views.overview import Leader, Overview, front
from sweep.views.screen import Screen
from sweep.views.text import duration, number, one_line, settings
from sweep.wording import counted

_TOP = 5
_WORKER_ROWS, _RUNNING_ROWS = 16, 6
_WIDEST_CELL = 24
_COLOURS = {"complete": "green", "running": "cyan", "diverged": "yellow", "failed": "red"}


def live_picture(
    screen: Screen, state: State, overview: Overview, activity: Mapping[int, list[int]] | None
) -> list[Text]:
    """`activity` is known only to the run itself. Others see the running trials."""
    head = [_bar(screen, overview), *_standing(screen, overview, time.time() - state.run.time)]
    top = leader_table(screen, overview.top[:_TOP])
    failures = _failures(screen, overview)
    if activity is None:
        work = [_work(screen, state, "running", [t]) for t in overview.running[:_RUNNING_ROWS]]
        noun, count = "trial", len(overview.running)
    else:
        work = [
            _work(screen, state, f"worker {seat}", [state.trials[n] for n in activity[slot]])
            for seat, slot in enumerate(sorted(activity)[:_WORKER_ROWS], 1)
        ] or [Text("Starting the workers...", "dim")]
        noun, count = "worker", len(activity)
    room = min(
        max(screen.height - len(head + top + failures) - 6, 2),
        _WORKER_ROWS if activity else _RUNNING_ROWS,
    )
    if count > room:
        work[room - 1 :] = [Text(f"and {counted(count - room + 1, f'more {noun}')}", "dim")]
    return _spaced(head, work, top, failures)


def progress_line(overview: Overview) -> Text:
    """All that a log gets while a run goes on."""
    parts = [*_amounts(overview), _time_left(overview)]
    if overview.top:
        parts.append(f"best {number(overview.top[0].score)}")
    if failed := overview.counts["failed"]:
        parts.append(f"{failed:,} failed")
    return Text(", ".join(filter(None, parts)))


def status_picture(screen: Screen, study: Study, overview: Overview) -> list[Text]:
    title = Text.assemble(
        (one_line(display_path(study.dir)), "bold"), ": ", overview.stage(study.live)
    )
    if study.live:
        return [title, *live_picture(screen, study.state, overview, None)]
    return [title, *outcome_picture(screen, study, overview)]


def outcome_picture(
    screen: Screen, study: Study, overview: Overview, seconds: float | None = None
) -> list[Text]:
    """A study that no run is working on. `seconds` is how long the run that just ended took."""
    amounts = ", ".join(_amounts(overview)) + (f" in {duration(seconds)}" if seconds else "")
    head = [Text(amounts), _statuses(screen, overview)]
    if best := front(study.state):
        caption = f"Pareto front: {counted(len(best), 'trial')}"
        top = [Text(caption, "bold"), *leader_table(screen, best[: 2 * _TOP])]
    else:
        top = leader_table(screen, overview.top[:_TOP])
    failures = _failures(screen, overview)
    if failures:
        command = f"sweep logs {study_argument(study)} {overview.failures[0].number}"
        failures.append(Text(f"To see why: {command}", "dim"))
    advice = []
    for item in advise(study.state):
        first, *rest = _wrap(screen, f"Advice: {item.finding} {item.action}")
        advice += [Text.assemble(("Advice:", "bold yellow"), first.removeprefix("Advice:"))]
        advice += [*map(Text, rest), Text(f"    {one_line(item.edit)}", "cyan")]
    return _spaced(head, top, failures, advice)


def study_argument(study: Study) -> str:
    return one_line(shlex.quote(display_path(study.dir)))


def leader_table(screen: Screen, leaders: Sequence[Leader]) -> list[Text]:
    """As many parameters as fit the width."""
    if not leaders:
        return []
    spec = leaders[0].spec
    trials = [leader.trial for leader in leaders]
    columns = [["trial", *(str(trial.number) for trial in trials)]]
    for objective in spec.objectives:
        columns.append([objective.metric, *(number(s.mean(objective.metric)) for s in leaders)])
    if any(len(leader.members) > 1 for leader in leaders):
        spreads = (leader.spread for leader in leaders)
        columns.insert(2, ["std", *("-" if std is None else f"{std:.2g}" for std in spreads)])
        columns.insert(3, ["seeds", *(str(len(leader.scores)) for leader in leaders)])
    elif any(trial.epoch > 1 for trial in trials):
        columns.append(["epoch", *(f"{trial.best_epoch}/{trial.epoch}" for trial in trials)])
    if any(trial.status != "complete" for trial in trials):
        columns.append(["status", *(trial.status for trial in trials)])
    for name in spec.space.swept:
        if any(name in leader.params for leader in leaders):
            values = (short(s.params[name]) if name in s.params else "-" for s in leaders)
            columns.append([name, *values])

    rows, used = [""] * (len(leaders) + 1), 0
    for index, column in enumerate(columns):
        cells = [_clipped(screen, one_line(cell)) for cell in column]
        width = max(map(cell_len, cells))
        left_out = f"+{len(columns) - index} more"
        if used + width + (len(left_out) + 2 if index < len(columns) - 1 else 0) > screen.width:
            rows[0] += left_out
            break
        rows = [
            row + cell + " " * (width + 2 - cell_len(cell))
            for row, cell in zip(rows, cells, strict=True)
        ]
        used += width + 2
    styles = ["dim", "bold" if len(spec.objectives) == 1 else "", *[""] * len(leaders)]
    return [Text(row.rstrip(), style) for row, style in zip(rows, styles, strict=False)]


def _clipped(screen: Screen, cell: str) -> str:
    return cell if cell_len(cell) <= _WIDEST_CELL else screen.cut(Text(cell), _WIDEST_CELL).plain


def _bar(screen: Screen, overview: Overview) -> Text:
    figures = f" {int(overview.fraction * 100):3}%  {', '.join(_amounts(overview))}"
    width = min(max(screen.width - len(figures) - 1, 5), 30)
    filled = int(overview.fraction * width)
    full, empty = "#-" if screen.is_ascii else "━─"
    return Text.assemble((full * filled, "green"), (empty * (width - filled), "dim"), figures)


def _amounts(overview: Overview) -> list[str]:
    trials = f"{overview.done:,}/{counted(overview.total, 'trial')}"
    if overview.epochs_total not in (None, overview.epochs):
        return [trials, f"{overview.epochs:,}/{overview.epochs_total:,} epochs"]
    return [trials, counted(overview.epochs, "epoch")]


def _time_left(overview: Overview) -> str:
    left = overview.seconds_left
    return "" if left is None else f"about {duration(max(left, 1))} left"


def _standing(screen: Screen, overview: Overview, seconds: float) -> list[Text]:
    line = Text(", ".join(filter(None, [f"{duration(seconds)} so far", _time_left(overview)])))
    if overview.top:
        best = overview.top[0]
        line.append(f". Best {one_line(overview.spec.objective.metric)} ")
        line.append(number(best.score), "bold green")
        line.append(f" (trial {best.trial.number})")
    return [screen.cut(line), *([_statuses(screen, overview)] if overview.done else [])]


def _statuses(screen: Screen, overview: Overview) -> Text:
    counts = {**overview.counts, "outside today's space": overview.outside}
    parts = [Text(f"{n:,} {name}", _COLOURS.get(name, "")) for name, n in counts.items() if n]
    return screen.cut(Text(", ").join(parts)) if parts else Text("No trial has started.")


def _work(screen: Screen, state: State, label: str, trials: list[TrialState]) -> Text:
    line = Text.assemble((f"{label:<9} ", "dim"))
    if not trials:
        return line.append("idle", "dim")
    spec, first = state.spec, trials[0]
    epoch = f"epoch {min(trial.epoch for trial in trials)}{f'/{spec.epochs}' * bool(spec.epochs)}"
    if len(trials) > 1:
        numbers = " ".join(str(trial.number) for trial in trials)
        line.append(f"stack of {len(trials):<2} {epoch:<12} ").append(f"trials {numbers}", "dim")
    else:
        line.append(f"trial {first.number:<5} {epoch:<12} ")
        line.append(settings(first.point or first.params, spec.space.swept), "dim")
    return screen.cut(line)


def _failures(screen: Screen, overview: Overview) -> list[Text]:
    return [
        screen.cut(Text.assemble((f"Trial {trial.number} failed: ", "red"), one_line(trial.error)))
        for trial in overview.failures
    ]


def _wrap(screen: Screen, text: str) -> list[str]:
    return textwrap.wrap(one_line(text), min(screen.width, 100), subsequent_indent="  ")


def _spaced(*blocks: Iterable[Text]) -> list[Text]:
    return [line for block in blocks if block for line in (Text(), *block)][1:]

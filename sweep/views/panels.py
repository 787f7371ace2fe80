"""A study as a terminal shows it, during a run and after, as lists of lines."""

import textwrap
import time
from collections.abc import Iterable, Mapping

from rich.text import Text

from sweep.results.leaders import pareto_leaders
from sweep.results.study import Study
from sweep.spec.names import short
from sweep.store.paths import display_path
from sweep.store.requests import waiting_requests
from sweep.views.advice import advise
from sweep.views.confirmation import confirmation_caveats
from sweep.views.overview import Overview
from sweep.views.screen import Screen
from sweep.views.table import leader_table
from sweep.views.text import duration, number, one_line, shell_path
from sweep.wording import counted

_WORKER_ROWS, _RUNNING_ROWS = 16, 6
_FRONT_ROWS = 10
_SPARE_ROWS = 6  # for the blank lines between blocks, a title and the cursor
_COLOURS = {"complete": "green", "running": "cyan", "diverged": "yellow", "failed": "red"}


def live_lines(
    screen: Screen, overview: Overview, activity: Mapping[int, list[int]] | None = None
) -> list[Text]:
    """The display of a run in progress.

    `activity` gives the numbers of each worker's trials. Only the run itself knows it, so other
    terminals list the running trials instead.
    """
    head = [_bar(screen, overview), *_standing(screen, overview)]
    top, failures = (
        leader_table(screen, overview.top) + _caveats(overview),
        _failures(screen, overview),
    )
    if activity is None:
        noun, most = "trial", _RUNNING_ROWS
        work = [("running", [trial.number]) for trial in overview.running]
    else:
        noun, most = "worker", _WORKER_ROWS
        work = [(f"worker {n}", activity[worker]) for n, worker in enumerate(sorted(activity), 1)]
    room = min(max(screen.console.height - len(head + top + failures) - _SPARE_ROWS, 2), most)
    rows = [_activity_row(screen, overview, label, numbers) for label, numbers in work[:room]]
    if len(work) > room:
        rows[-1] = Text(f"and {counted(len(work) - room + 1, f'more {noun}')}", "dim")
    elif activity == {}:
        rows = [Text("Starting the workers...", "dim")]
    return _spaced(head, rows, top, failures)


def progress_line(overview: Overview) -> Text:
    """A run's progress in one line, for output that is not a terminal."""
    parts = [*_amounts(overview), _time_left(overview)]
    if overview.top:
        parts.append(f"best {number(overview.top[0].score)}")
    elif overview.unmet:
        parts.append("none meets `require`")
    if failed := overview.counts["failed"]:
        parts.append(f"{failed:,} failed")
    return Text(", ".join(filter(None, parts)))


def status_lines(screen: Screen, study: Study) -> list[Text]:
    """What `sweep status` prints."""
    overview = Overview(study.state)
    name, stage = one_line(display_path(study.dir)), overview.stage(study.live)
    body = live_lines(screen, overview) if study.live else _outcome(screen, study, overview)
    return [Text.assemble((name, "bold"), ": ", stage), *body]


def summary_lines(screen: Screen, study: Study, seconds: float | None) -> list[Text]:
    """What a run prints at its end. `seconds` is its length, or None if it trained nothing."""
    overview = Overview(study.state)
    places = {"Results": one_line(display_path(study.paths.results))}
    if overview.top:
        places["Best"] = f"sweep best {shell_path(study.dir)}"
        if overview.top[1:] and not study.state.reruns:
            places["Confirm"] = f"sweep confirm {shell_path(study.dir)}"
    places["Report"] = f"sweep report {shell_path(study.dir)}"
    if overview.spec.tensorboard:
        places["Curves"] = f"tensorboard --logdir {shell_path(study.paths.tensorboard)}"
    pointers = [Text.assemble((f"{name + ':':<9}", "dim"), at) for name, at in places.items()]
    return [Text(), *_outcome(screen, study, overview, seconds), Text(), *pointers]


def _outcome(
    screen: Screen, study: Study, overview: Overview, seconds: float | None = None
) -> list[Text]:
    amounts = ", ".join(_amounts(overview)) + (f" in {duration(seconds)}" if seconds else "")
    head = [Text(amounts), _statuses(screen, overview)]
    if best := pareto_leaders(study.state):
        caption = f"Pareto front: {counted(len(best), 'trial')}"
        top = [Text(caption, "bold"), *leader_table(screen, best[:_FRONT_ROWS])]
    else:
        top = leader_table(screen, overview.top)
    top += _caveats(overview) + _better_import(overview)
    if waiting := sum("halt" not in each for each in waiting_requests(study.paths).values()):
        top.append(Text(f"Waiting for the next run: {counted(waiting, 'request')} to add or stop."))
    if failures := _failures(screen, overview):
        command = f"sweep logs {shell_path(study.dir)} {overview.failures[0].number}"
        failures.append(Text(f"To see why: {command}", "dim"))
    advice, width = [], min(screen.console.width, 100)
    for item in advise(study.state):
        text = one_line(f"Advice: {item.finding} {item.action}")
        lines = list(map(Text, textwrap.wrap(text, width, subsequent_indent="  ")))
        lines[0].stylize("bold yellow", 0, len("Advice:"))
        advice += [*lines, Text(f"    {one_line(item.edit)}", "cyan")]
    return _spaced(head, top, failures, advice)


def _caveats(overview: Overview) -> list[Text]:
    if overview.unmet:
        return [Text(one_line(overview.unmet), "yellow")]
    caveats = [best.older_code for best in overview.top[:1]] + confirmation_caveats(overview.state)
    return [Text(caveat, "yellow") for caveat in caveats if caveat]


def _better_import(overview: Overview) -> list[Text]:
    state, objective = overview.state, overview.spec.objective
    complete = (trial for trial in state.imported if trial.status == "complete")
    rival = max(complete, key=lambda trial: objective.merit(state.score(trial)), default=None)
    if not (rival and overview.top) or len(overview.spec.objectives) > 1:
        return []
    if objective.merit(state.score(rival)) <= objective.merit(overview.top[0].score):
        return []
    text = f"Imported trial {rival.number} scored better, {number(state.score(rival))}"
    return [Text(f"{text}, but other code scored it, so it is not the best.", "yellow")]


def _bar(screen: Screen, overview: Overview) -> Text:
    figures = f" {int(overview.fraction * 100):3}%  {', '.join(_amounts(overview))}"
    width = min(max(screen.console.width - len(figures) - 1, 5), 30)
    filled = int(overview.fraction * width)
    full, empty = "#-" if screen.console.options.ascii_only else "━─"
    return Text.assemble((full * filled, "green"), (empty * (width - filled), "dim"), figures)


def _amounts(overview: Overview) -> list[str]:
    trials = f"{overview.done:,}/{counted(overview.total, 'trial')}"
    if overview.epochs_total not in (None, overview.epochs):
        return [trials, f"{overview.epochs:,}/{counted(overview.epochs_total or 0, 'epoch')}"]
    return [trials, counted(overview.epochs, "epoch")]


def _time_left(overview: Overview) -> str:
    left = overview.seconds_left
    return "" if left is None else f"about {duration(max(left, 1))} left"


def _standing(screen: Screen, overview: Overview) -> list[Text]:
    seconds = time.time() - overview.state.run.time
    line = Text(", ".join(filter(None, [f"{duration(seconds)} so far", _time_left(overview)])))
    if overview.top:
        best = overview.top[0]
        line.append(f". Best {one_line(overview.spec.objective.metric)} ")
        line.append(number(best.score), "bold green")
        line.append(f" (trial {best.trial.number})")
    return [screen.cut(line), *([_statuses(screen, overview)] if overview.done else [])]


def _statuses(screen: Screen, overview: Overview) -> Text:
    counts = {**overview.counts, "not counted": overview.outside}
    counts["imported"] = len(overview.state.imported)
    parts = [Text(f"{n:,} {name}", _COLOURS.get(name, "")) for name, n in counts.items() if n]
    return screen.cut(Text(", ").join(parts)) if parts else Text("No trial has started.")


def _activity_row(screen: Screen, overview: Overview, label: str, numbers: list[int]) -> Text:
    line = Text.assemble((f"{label:<9} ", "dim"))
    if not numbers:
        return line.append("idle", "dim")
    spec, trials = overview.spec, [overview.state.trials[n] for n in numbers]
    budget = f"/{spec.epochs}" if spec.epochs else ""
    epoch = f"epoch {min(trial.epoch for trial in trials)}{budget}"
    if len(trials) > 1:
        what, detail = f"stack of {len(trials):<2}", f"trials {' '.join(map(str, numbers))}"
    else:
        what, params = f"trial {numbers[0]:<5}", trials[0].configuration or trials[0].params
        detail = " ".join(f"{n}={short(params[n])}" for n in spec.space.swept if n in params)
    return screen.cut(line.append(f"{what} {epoch:<12} ").append(one_line(detail), "dim"))


def _failures(screen: Screen, overview: Overview) -> list[Text]:
    return [
        screen.cut(Text.assemble((f"Trial {trial.number} failed: ", "red"), one_line(trial.error)))
        for trial in overview.failures
    ]


def _spaced(*blocks: Iterable[Text]) -> list[Text]:
    """The lines of the blocks that have any, with a blank line between blocks."""
    return [line for block in blocks if block for line in (Text(), *block)][1:]

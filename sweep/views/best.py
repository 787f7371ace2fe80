"""The best trial: its parameters, its checkpoint and how to load it."""

from rich.text import Text

from sweep.errors import SweepError
from sweep.results.study import Study
from sweep.results.trial import TrialResult
from sweep.spec.domains import canonical
from sweep.store.paths import display_path
from sweep.store.weights import FILE as WEIGHTS_FILE
from sweep.views.leaders import front, ranked_leaders
from sweep.views.screen import Screen
from sweep.views.table import leader_table
from sweep.views.text import number, one_line, shell_path
from sweep.wording import counted


def best_picture(screen: Screen, study: Study) -> list[Text]:
    trial, objective = study.best, study.state.spec.objective
    [leader] = ranked_leaders(study.state, 1)
    lines = []
    if pareto := front(study.state):
        caption = (
            f"Pareto front: {counted(len(pareto), 'trial')} that no other beats on every count"
        )
        lines += [Text(caption, "bold"), *leader_table(screen, pareto), Text()]
    status = "" if trial.status == "complete" else f" ({trial.status})"
    lines.append(
        Text.assemble(
            (f"Trial {trial.number}", "bold"),
            f"{status}: {one_line(objective.metric)} ",
            (number(trial.score), "bold green"),
            f" at epoch {trial.best_epoch} of {trial.epochs}" if trial.epochs > 1 else "",
        )
    )
    if leader.spread is not None:
        seeds = counted(len(leader.scores), "seed")
        mean = f"{number(leader.score)} (std {leader.spread:.2g})"
        lines.append(Text(f"Its parameters have the best mean over {seeds}: {mean}"))
    lines += _section("Parameters", {name: canonical(v) for name, v in trial.params.items()})
    lines += _section("Metrics", {name: number(value) for name, value in trial.metrics.items()})
    return [*lines, Text(), *_loading(study, trial)]


def _section(heading: str, values: dict[str, str]) -> list[Text]:
    rows = [Text(f"  {one_line(name)}: {one_line(value)}") for name, value in values.items()]
    return [Text(), Text(heading, "dim"), *rows] if rows else []


def _loading(study: Study, trial: TrialResult) -> list[Text]:
    code = f"sweep.load({display_path(study.dir)!r})[{trial.number}]"
    try:
        checkpoint = trial.checkpoint
    except SweepError as error:
        folder = Text(f"  {one_line(display_path(trial.dir))}")
        return [Text("Folder", "dim"), folder, Text(), Text(one_line(error))]
    if (checkpoint / WEIGHTS_FILE).exists():
        ways = [f"model = {code}.model()", f"sweep export {shell_path(study.dir)} {trial.number}"]
        heading = "To load it in Python, or write it as a .keras file"
    else:
        ways, heading = [f"folder = {code}.checkpoint"], "To load it in Python"
    return [
        Text("Checkpoint", "dim"),
        Text(f"  {one_line(display_path(checkpoint))}"),
        Text(),
        Text(heading, "dim"),
        *(Text(f"  {one_line(way)}", "cyan") for way in ways),
    ]

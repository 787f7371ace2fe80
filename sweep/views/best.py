"""The best trial: its parameters, its checkpoint and how to load it."""

from rich.text import Text

from sweep.errors import SweepError
from sweep.results.leaders import confirmed_means, pareto_leaders, ranked_leaders
from sweep.results.study import Study
from sweep.results.trial import TrialResult
from sweep.spec.domains import canonical
from sweep.store.paths import display_path
from sweep.store.weights import FILE as WEIGHTS_FILE
from sweep.views.confirmation import confirmation_lines
from sweep.views.screen import Screen
from sweep.views.table import leader_table
from sweep.views.text import number, one_line, shell_path
from sweep.wording import counted


def best_lines(screen: Screen, study: Study) -> list[Text]:
    """What `sweep best` prints, with its tables fitted to `screen`."""
    trial, objective = study.best, study.state.spec.objective
    [leader] = ranked_leaders(study.state, 1)
    lines = []
    if pareto := pareto_leaders(study.state):
        size = counted(len(pareto), "trial")
        caption = f"Pareto front: {size} that no other beats on every count"
        lines += [Text(caption, "bold"), *leader_table(screen, pareto), Text()]
    status = "" if trial.status == "complete" else f" ({trial.status})"
    title = Text.assemble((f"Trial {trial.number}", "bold"), f"{status}: ")
    title.append(f"{one_line(objective.metric)} ").append(number(trial.score), "bold green")
    title.append(f" at epoch {trial.best_epoch} of {trial.epochs}" if trial.epochs > 1 else "")
    title.append("" if trial.fold is None else f", on fold {trial.fold}")
    if (confirmed := confirmed_means(study.state).get(leader.origin)) is not None:
        title.append(". Its mean on new seeds is ").append(number(confirmed), "bold green")
    lines.append(title)
    if leader.older_code:
        lines.append(Text(leader.older_code, "yellow"))
    if leader.spread is not None:
        seeds = counted(len(leader.scores), leader.noun)
        mean = f"{number(leader.score)} (std {leader.spread:.2g})"
        lines.append(Text(f"Its parameters have the best mean over {seeds}: {mean}"))
    lines += confirmation_lines(study.state)
    lines += _section("Parameters", [f"{name}: {canonical(v)}" for name, v in trial.params.items()])
    lines += _section("Metrics", [f"{name}: {number(v)}" for name, v in trial.metrics.items()])
    return lines + _how_to_load(study, trial)


def _section(heading: str, rows: list[str], style: str = "") -> list[Text]:
    lines = [Text(f"  {one_line(row)}", style) for row in rows]
    return [Text(), Text(heading, "dim"), *lines] if lines else []


def _how_to_load(study: Study, trial: TrialResult) -> list[Text]:
    code = f"sweep.load({display_path(study.dir)!r})[{trial.number}]"
    try:
        checkpoint = trial.checkpoint
    except SweepError as error:
        return [*_section("Folder", [display_path(trial.dir)]), Text(), Text(one_line(error))]
    if (checkpoint / WEIGHTS_FILE).exists():
        ways = [f"model = {code}.model()", f"sweep export {shell_path(study.dir)} {trial.number}"]
        heading = "To load it in Python, or write it as a .keras file"
    else:
        ways, heading = [f"folder = {code}.checkpoint"], "To load it in Python"
    return _section("Checkpoint", [display_path(checkpoint)]) + _section(heading, ways, "cyan")

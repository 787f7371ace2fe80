"""What a notebook shows for a study."""

from collections import Counter
from html import escape
from pathlib import Path

from sweep.results.leaders import ranked_leaders, why_no_leader
from sweep.spec.names import short
from sweep.store.paths import display_path
from sweep.store.state import State

_TOP = 5
_HINT = (
    "<p><code>.results</code> and <code>.history</code> are DataFrames; <code>.best</code> and "
    "<code>[number]</code> are trials.</p>"
)


def summary_html(state: State, folder: Path, is_live: bool) -> str:
    """The study in `folder` as HTML: its goal, how its trials stand, and the best of them.

    `is_live` says whether a run holds the study now.
    """
    counts = Counter(trial.status for trial in state.trials)
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    goal = " and ".join(map(str, state.spec.objectives))
    heading = (
        f"<p><b>{_text(display_path(folder))}</b>{' (running)' if is_live else ''}: "
        f"{_text(goal)}<br>Trials: {statuses or 'none yet'}</p>"
    )
    # Jupyter typesets what lies between dollar signs unless told not to.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{_top_table(state)}{_HINT}</div>'


def _top_table(state: State) -> str:
    objectives, swept = state.spec.objectives, state.spec.space.swept
    rows = []
    for leader in ranked_leaders(state, _TOP):
        trial, params = leader.trial, leader.params
        means = (leader.mean(objective.metric) for objective in objectives)
        scores = ["" if mean is None else f"{mean:.5g}" for mean in means]
        values = [short(params[name]) if name in params else "" for name in swept]
        rows.append(_row("td", [str(trial.number), trial.status, *scores, *values]))
    if not rows:
        return f"<p>{_text(why_no_leader(state) or 'No trial has a score yet.')}</p>"
    prefix = "mean " if state.spec.trials_each > 1 else ""
    header = _row("th", ["trial", "status", *(prefix + o.metric for o in objectives), *swept])
    return f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>"


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"


def _text(text: str) -> str:
    return escape(text).replace("$", "<span>$</span>")

"""A confirmation's findings in words and as a table, for the terminal and the report alike."""

from rich.text import Text

from sweep.results.confirmation import Comparison, Estimate, Findings, Interval, findings_of
from sweep.results.leaders import ranked_leaders
from sweep.search.contenders import confirmed
from sweep.search.ranking import candidates
from sweep.search.target import is_target_overruled, new_hits
from sweep.store.state import State
from sweep.views.table import aligned
from sweep.views.text import number


def confirmation_lines(state: State) -> list[Text]:
    """The table and the sentences for a terminal, after a blank line. Empty with no findings."""
    if (findings := findings_of(state)) is None:
        return []
    sentences = findings_sentences(state, findings)
    return [Text(), *aligned(findings_table(findings)), Text(), *map(Text, sentences)]


def findings_table(findings: Findings) -> list[list[str]]:
    """The columns of a table with a row for each contender. Each is a heading, then its cells."""
    ranking = findings.ranking
    columns = [
        ["trial", *(str(each.trial) for each in ranking)],
        ["in the search", *(number(each.search_score) for each in ranking)],
        ["new seeds", *(number(each.mean) for each in ranking)],
        ["95% interval", *(_bounds(each.interval) for each in ranking)],
    ]
    notes = [_note(findings, each) for each in ranking]
    return [*columns, ["note", *notes]] if any(notes) else columns


def findings_sentences(state: State, findings: Findings) -> list[str]:
    """Whether the winner held, how lucky the search's best was, and whom the winner beats."""
    winner = findings.ranking[0]
    best = next((each for each in ranked_leaders(state, 1) if each.origin == winner.trial), None)
    if winner.problem or not best:
        return ["No leader came through all of the new seeds. A larger --top tries the next best."]
    stand_in = None
    if best.trial.confirms is not None:
        stand_in = (
            f"Trial {winner.trial} stopped short, broke `require` or lost its checkpoint, so its "
            f"best rerun, trial {best.trial.number}, stands for it."
        )
    return list(filter(None, [*_sentences(findings), stand_in, *confirmation_caveats(state)]))


def _sentences(findings: Findings) -> list[str]:
    winner = findings.ranking[0]
    among = ", of those that can win" * any(each.problem for each in findings.ranking)
    sentences = [
        f"The winner held: trial {winner.trial} has the best mean on new seeds too{among}."
        if findings.held
        else f"The winner changed: trial {winner.trial} has the best mean on new seeds{among}."
    ]
    if all(len(set(each.scores.values())) == 1 for each in findings.ranking):
        return [
            *sentences,
            "Every seed gave the same score, so this shows nothing about noise. If training is "
            "random, have the trainer use its seed: trial.seed, or {seed} in a command.",
        ]
    if (runner_up := findings.runner_up) and runner_up is not findings.baseline:
        sentences.append(_verdict(runner_up, "the runner-up"))
    if baseline := findings.baseline:
        whom = "the runner-up, which is the baseline" if baseline is runner_up else "the baseline"
        sentences.append(_verdict(baseline, whom))
    elif findings.baseline_trial == winner.trial:
        sentences.append("It is the baseline from start_with, so the search found nothing better.")
    if findings.optimism:
        how = "too good" if findings.optimism > 0 else "too modest"
        sentences.append(f"The search's best score was {abs(findings.optimism):.3g} {how}.")
    return sentences


def confirmation_caveats(state: State) -> list[str]:
    """Sentences for the user, where the search's scores and the confirmation disagree."""
    contenders = {contender.number for contender in confirmed(state)}
    if not contenders:
        return []
    caveats, hits = [], candidates(state, 1, new_hits(state))
    if is_target_overruled(state):
        cure = "Raise `trials` to search on." if state.is_finished else "`sweep run` searches on."
        caveats.append(
            f"stop.target is not met: the search reached {number(state.spec.stop.target)}, but no "
            f"mean on new seeds does. {cure}"
        )
    for first, *_ in hits or candidates(state, 1):
        if first.number not in contenders:
            caveats.append(
                f"Trial {first.number} has {'reached stop.target' if hits else 'scored better'} "
                "since the confirmation, whose winner stays the best until `sweep confirm` has "
                "tried both."
            )
    return caveats


def _verdict(comparison: Comparison, whom: str) -> str:
    whom = f"{whom}, trial {comparison.trial}"
    if comparison.interval is None:
        return f"It cannot be compared with {whom}, which has too few scores."
    lead = f"{comparison.lead:.3g} ({_bounds(comparison.interval, '.3g')})"
    if comparison.beaten:
        return f"It beats {whom}, by {lead}."
    if comparison.interval[1] < 0:
        return f"It scores worse than {whom}, which cannot win: its lead is {lead}."
    return f"It cannot be told from {whom}: its lead is {lead}. More --seeds may settle it."


def _bounds(interval: Interval | None, form: str | None = None) -> str:
    ends = (format(end, form) if form else number(end) for end in interval or ())
    return " to ".join(ends) or "-"


def _note(findings: Findings, estimate: Estimate) -> str:
    is_baseline = estimate.trial == findings.baseline_trial
    return ", ".join(filter(None, ["baseline" * is_baseline, estimate.problem]))

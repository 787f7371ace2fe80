"""W&B's `metric`, `method`, `run_cap` and `early_terminate`."""

import re
from typing import Any

from sweep.errors import InputError
from sweep.integrations.wandb.draft import Draft
from sweep.integrations.wandb.source import count, mapping, number, one_of
from sweep.spec.domains import Choice
from sweep.spec.params import parse_space
from sweep.wording import counted

_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "auto", "custom": "auto"}
_ASSUMED_METRIC = "loss"
_ASSUMED_TRIALS = 50
_ASSUMED_EPOCHS = 1000
_MOST_BANDS = 1000  # an eta barely above 1 would give millions
_EPOCHS_NAME = re.compile(r"(.*\.)?((n|num|max|total|train|num_train)_?)?epochs?")


def add_objectives(source: dict[str, Any], draft: Draft) -> None:
    """Adds `minimize`, `maximize` and `stop` to the draft, from the W&B file's keys."""
    several = source.get("metrics")
    if several and ("metric" in source or not isinstance(several, list)):
        raise InputError("give either one `metric` or a list of `metrics`.", ("metrics",))
    entries: dict[Any, Any] = {("metrics", i): entry for i, entry in enumerate(several or [])}
    if not entries and "metric" not in source:
        lack = "the W&B file names no metric and sweep needs one"
        draft.note(f"To do: {lack}, so {_ASSUMED_METRIC} stands in.", "minimize")
    entries = entries or {("metric",): source.get("metric", {"name": _ASSUMED_METRIC})}
    goals: dict[str, list[str]] = {}
    for key, entry in entries.items():
        name = mapping(entry, "{name: val_loss, goal: minimize}", key).get("name")
        if not (isinstance(name, str) and name):
            raise InputError("name the metric, such as `name: val_loss`.", (*key, "name"))
        if any(name in names for names in goals.values()):
            raise InputError(f"{name} is listed twice. Remove one.", key)
        goal = one_of(entry.get("goal") or "minimize", ("minimize", "maximize"), (*key, "goal"))
        goals.setdefault(goal, []).append(name)
        draft.keys[goal] = goals[goal] if several else name
        draft.note(
            f"sweep does not read wandb.log, so the program must print this metric once an "
            f"epoch, in a line such as `epoch=1 {name}=0.25`.",
            goal,
        )
        if "metric" in source and not entry.get("goal"):
            draft.note("The W&B file gives no goal, and W&B's default is to minimize.", goal)
        used = ["name", "goal"]
        if not several and entry.get("target") is not None:
            used.append("target")
            draft.keys["stop"] = {"target": number(entry, "target", key)}
            draft.note("Not exact: running trials stop too, where W&B let them finish.", "stop")
        draft.note_unused(entry, used, goal)


def add_sampler(source: dict[str, Any], draft: Draft) -> None:
    """Adds `sampler` and `trials` to a draft that already has its `params`."""
    method = one_of(source.get("method", "custom"), _SAMPLERS, ("method",))
    draft.keys["sampler"] = _SAMPLERS[method]
    if method == "bayes":
        draft.note("Not exact: auto is a Gaussian process too, but not W&B's.", "sampler")
    if method == "custom":
        draft.note(
            "Not exact: the W&B file names no built-in method, so auto stands in.", "sampler"
        )
    if "run_cap" in source:
        draft.keys["trials"] = count(source, "run_cap", ())
    elif method != "grid":
        draft.keys["trials"] = _ASSUMED_TRIALS
        draft.note(
            "The W&B file has no run_cap, so it ran until stopped. This number of trials is a "
            "guess: raise it at any time, and the study carries on.",
            "trials",
        )
    if method != "grid" and (size := parse_space(draft.params).size) < draft.keys["trials"]:
        draft.note(
            f"The space has only {counted(int(size), 'configuration')}, "
            "and unlike W&B sweep trains each once. "
            "For several seeds of each, add `repeats`.",
            "trials",
        )


def add_scheduler(source: dict[str, Any], draft: Draft) -> None:
    """Adds `asha` and `epochs` for W&B's hyperband, which is one bracket of halving."""
    if "early_terminate" not in source:
        return
    key = ("early_terminate",)
    section = mapping(source["early_terminate"], "{type: hyperband, min_iter: 3}", key)
    one_of(section.get("type"), ("hyperband",), (*key, "type"))
    eta = number(section, "eta", key, default=3, above=1)
    if not section.keys() & {"min_iter", "max_iter"}:
        raise InputError("hyperband needs min_iter, or max_iter and s. Add `min_iter: 3`.", key)
    max_iter = count(section, "max_iter", key) if "max_iter" in section else None
    if max_iter and ("s" in section or "min_iter" not in section):
        used = ("max_iter", "s")  # W&B then ignores min_iter
        bands = _bands_below(max_iter, eta, count(section, "s", key) if "s" in section else None)
        if not bands:
            raise InputError("max_iter is below eta, so no run is ever judged. Raise it.", key)
        first, judged = bands[0], ", ".join(map(str, bands))
    else:
        used = ("max_iter", "min_iter")
        first = count(section, "min_iter", key)
        judged = f"{first}, {first * eta:.0f} and so on"
    origin, epochs = _budget(max_iter, first, draft)
    if first >= epochs:
        draft.note(
            f"Not carried over: early_terminate, which first judges a run after {first} reports, "
            f"when the program has ended, after {counted(epochs, 'epoch')}."
        )
        return
    draft.keys["epochs"] = epochs
    draft.note(
        f"A scheduler needs a budget, and this one comes from {origin}. Unlike in W&B, a trial "
        "ends after printing the metric this many times, so raise it if the program prints more.",
        "epochs",
    )
    factor = max(round(eta), 2)
    draft.keys["scheduler"] = {"asha": {"min_resource": first, "reduction_factor": factor}}
    draft.note(
        f"Not exact: W&B's hyperband kept the best 1 in {eta} runs after {judged} logged values "
        f"of the metric. asha keeps 1 in {factor} at epoch {first}, {first * factor} and so on, "
        "where an epoch is one printed value.",
        "scheduler",
    )
    draft.note_unused(section, ("type", "eta", *used), "scheduler")


def _bands_below(max_iter: int, eta: float, most: int | None) -> list[int]:
    bands: list[int] = []
    band = max_iter / eta
    while band >= 1 and len(bands) < min(most or _MOST_BANDS, _MOST_BANDS):
        bands.append(int(band))
        band /= eta
    return sorted(set(bands))


def _budget(max_iter: int | None, first_band: int, draft: Draft) -> tuple[str, int]:
    """The origin of a scheduler's budget, and its epochs. It errs on the long side."""
    limits = {"max_iter": max_iter} if max_iter else {}
    for name, parameter in parse_space(draft.params).parameters.items():
        if _EPOCHS_NAME.fullmatch(name.lower().replace("-", "_")):
            domain = parameter.domain
            values = domain.values() if isinstance(domain, Choice) else [domain.high]
            if counts := [value for value in values if type(value) is int and value > 0]:
                limits[f"the parameter {name}"] = max(counts)
    limits = limits or {"a guess": max(_ASSUMED_EPOCHS, 10 * first_band)}
    return max(limits.items(), key=lambda limit: limit[1])

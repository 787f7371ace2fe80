"""What `--json` prints."""

import json
import math
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sweep.errors import SweepError
from sweep.results.leaders import Leader, confirmed_means, pareto_leaders, ranked_leaders
from sweep.results.study import Study
from sweep.views.advice import advise
from sweep.views.overview import Overview

_ATTRIBUTES = ("status", "score", "best_epoch", "epochs", "seed", "params")  # of a trial


def status_json(study: Study) -> str:
    """What `sweep status --json` prints."""
    overview = Overview(study.state)
    top = [_leader(study, leader) for leader in overview.top]
    record = {
        "study": str(study.dir),
        "live": study.live,
        "objectives": list(map(str, overview.spec.objectives)),
        "trials": overview.total,
        "done": overview.done,
        "counts": overview.counts,
        "outside": overview.outside,
        "epochs": overview.epochs,
        "seconds_left": overview.seconds_left if study.live else None,
        "best": top[0] if top else None,
        "top": top,
        **({"unmet": overview.unmet} if overview.spec.require else {}),
        "running": [{"trial": trial.number, "epochs": trial.epoch} for trial in overview.running],
        "failures": [{"trial": trial.number, "error": trial.error} for trial in overview.failures],
        "advice": list(map(asdict, advise(study.state))),
    }
    return json.dumps(record, indent=2)


def best_json(study: Study) -> str:
    """What `sweep best --json` prints."""
    trial = study.best
    record = _leader(study, *ranked_leaders(study.state, 1))
    record["checkpoint"] = None
    with suppress(SweepError):
        record["checkpoint"] = str(trial.checkpoint)
    if front := pareto_leaders(study.state):
        record["pareto"] = [_leader(study, leader) for leader in front]
    if study.confirmation:
        record["confirmation"] = asdict(study.confirmation)
    return json.dumps(record, indent=2)


def confirmation_json(study: Study) -> str:
    """What `sweep confirm --json` prints."""
    best = [_leader(study, leader) for leader in ranked_leaders(study.state, 1)]
    findings = asdict(study.confirmation) if study.confirmation else {}
    return json.dumps({"best": best[0] if best else None, **findings}, indent=2)


def evaluation_json(trial: int, epoch: int, metrics: dict[str, float]) -> str:
    """What `sweep eval --json` prints for the `metrics` of that trial's number and epoch."""
    return json.dumps({"trial": trial, "epoch": epoch, **_finite(metrics)})


def _finite(metrics: dict[str, float]) -> dict[str, float | None]:
    """The metrics with None for NaN and infinity, which JSON lacks."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def _leader(study: Study, leader: Leader) -> dict[str, Any]:
    trial = study[leader.trial.number]
    record = {"trial": trial.number} | {name: getattr(trial, name) for name in _ATTRIBUTES}
    record |= {"metrics": _finite(trial.metrics), "dir": str(trial.dir)}
    if study.state.run.revision:
        record |= {"revision": leader.trial.revision, "older_code": bool(leader.older_code)}
    if trial.fold is not None:
        record["fold"] = trial.fold
    if len(leader.repeats) > 1:
        record |= {"mean": leader.score, "std": leader.spread, "count": len(leader.scores)}
    if leader.origin in (means := confirmed_means(study.state)):
        record["confirmed"] = means[leader.origin]
    return record

"""What `--json` prints."""

import json
import math
from dataclasses import asdict
from typing import Any

from sweep.errors import SweepError
from sweep.results.study import Study
from sweep.views.advice import advise
from sweep.views.overview import Leader, Overview, front

_TOP = 5


def status_json(study: Study, overview: Overview) -> str:
    top = [_leader(study, leader) for leader in overview.top[:_TOP]]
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
        "running": [{"trial": trial.number, "epochs": trial.epoch} for trial in overview.running],
        "failures": [{"trial": trial.number, "error": trial.error} for trial in overview.failures],
        "advice": list(map(asdict, advise(study.state))),
    }
    return json.dumps(record, indent=2)


def best_json(study: Study, leader: Leader) -> str:
    record = _leader(study, leader)
    try:
        record["checkpoint"] = str(study[record["trial"]].checkpoint)
    except SweepError:
        record["checkpoint"] = None
    if sets := front(study.state):
        record["pareto"] = [_leader(study, member) for member in sets]
    return json.dumps(record, indent=2)


def _leader(study: Study, leader: Leader) -> dict[str, Any]:
    trial = study[leader.trial.number]
    record = {
        "trial": trial.number,
        "status": trial.status,
        "score": trial.score,
        "best_epoch": trial.best_epoch,
        "epochs": trial.epochs,
        "seed": trial.seed,
        "params": trial.params,
        "metrics": {name: v if math.isfinite(v) else None for name, v in trial.metrics.items()},
        "dir": str(trial.dir),
    }
    if len(leader.members) > 1:
        record |= {"mean": leader.score, "std": leader.spread, "count": len(leader.scores)}
    return record

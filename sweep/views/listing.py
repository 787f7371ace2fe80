"""What `sweep list` prints."""

import json
from typing import Any

from rich import filesize
from rich.text import Text

from sweep.errors import SweepError
from sweep.results.leaders import confirmed_means
from sweep.results.study import load
from sweep.store.files import size_of
from sweep.store.folder import own_paths
from sweep.store.paths import StudyPaths, display_path
from sweep.views.overview import Overview
from sweep.views.table import aligned
from sweep.views.text import number

Record = dict[str, Any]


def study_record(paths: StudyPaths) -> Record:
    """The facts of one study. One that cannot be read has an `error`, and hides no other."""
    record: Record = {"study": paths.root, "state": "unreadable", "bytes": 0}
    record |= dict.fromkeys(("trials", "done", "objective", "best", "score", "error"))
    try:
        record["bytes"] = size_of(own_paths(paths))
        study = load(paths.root)
    except (SweepError, OSError) as error:
        return record | {"error": str(error)}
    overview = Overview(study.state)
    record |= {"state": overview.stage(study.live).partition(";")[0], "trials": overview.total}
    record |= {"done": overview.done, "objective": str(overview.spec.objective)}
    for best in overview.top[:1]:
        score = confirmed_means(study.state).get(best.origin)
        record |= {"best": best.trial.number, "score": best.score if score is None else score}
    return record


def listing_json(records: list[Record]) -> str:
    """What `sweep list --json` prints."""
    return json.dumps(records, indent=2, default=str)


def listing_lines(records: list[Record]) -> list[Text]:
    """A table with a row for each study."""
    return aligned(
        [
            ["study", *(display_path(each["study"]) for each in records)],
            ["state", *(each["state"] for each in records)],
            ["trials", *("-" if r["error"] else f"{r['done']:,}/{r['trials']:,}" for r in records)],
            ["best", *(number(each["score"]) for each in records)],
            ["size", *(filesize.decimal(each["bytes"]) for each in records)],
            ["objective", *(each["error"] or each["objective"] for each in records)],
        ]
    )

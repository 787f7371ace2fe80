"""A run, as it shows in a terminal or a log."""

import time
from collections import Counter
from collections.abc import Mapping

from sweep.results.study import Study
from sweep.search.ranking import leaders
from sweep.spec.file import SweepFile
from sweep.store.paths import display_path
from sweep.store.state import UNFINISHED, State


class RunView:
    def __init__(self, file: SweepFile, quiet: bool = False) -> None:
        self._quiet, self._shown_at = quiet, time.monotonic()

    def say(self, text: str) -> None:
        if not self._quiet:
            print(text, flush=True)

    def show(self, state: State, activity: Mapping[int, list[int]]) -> None:
        if time.monotonic() - self._shown_at > 5:
            self._shown_at = time.monotonic()
            done = sum(trial.status not in UNFINISHED for trial in state.trials)
            best = [state.score(trial) for trial in leaders(state, 1)]
            self.say(f"{done}/{state.spec.sets * state.spec.repeats} trials, best {best}")

    def close(self) -> None:
        """Takes the live display down."""

    def summarize(self, study: Study) -> None:
        self.say(str(dict(Counter(trial.status for trial in study.state.trials))))
        for trial in study.top(5):
            self.say(f"{trial.number} {trial.score} {trial.dir.name}")
        self.say(f"Results: {display_path(study.paths.results)}")

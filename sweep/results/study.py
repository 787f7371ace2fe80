"""A study as Python sees it: `sweep.load`."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.errors import InputError, SweepError
from sweep.results.confirmation import Findings, findings_of
from sweep.results.leaders import why_no_leader
from sweep.results.notebook import summary_html
from sweep.results.steering import ask_to_add, ask_to_halt, ask_to_stop
from sweep.results.trial import TrialResult
from sweep.search.ranking import best_repeat, leaders, pareto_front
from sweep.store.journal import JournalReader, last_run
from sweep.store.lock import is_live
from sweep.store.owner import check_owner, open_sweep_file, orphan_notes
from sweep.store.paths import StudyPaths, display_path
from sweep.store.state import State
from sweep.wording import counted

if TYPE_CHECKING:
    import optuna
    import pandas as pd


class Study:
    """A study as it stood when loaded. Load it again to see a run's later progress.

    `sweep.load` and `sweep.run` return one. It is a sequence of its trials, by their numbers.

        study = sweep.load("runs/net")
        print(study.best.params, study[0].score, len(study))
        study.results.query("status == 'complete'")

    Attributes:
        dir: The study's folder.
        live: Whether a run held the study when it was loaded.
    """

    def __init__(self, paths: StudyPaths, state: State, live: bool = False) -> None:
        self.paths, self.state, self.live = paths, state, live
        self.dir = paths.root

    @cached_property
    def results(self) -> "pd.DataFrame":
        """The table of results, with one row for each trial."""
        from sweep.results.tables import results_table

        return results_table(self.state).to_pandas()

    @cached_property
    def history(self) -> "pd.DataFrame":
        """The table of reported metrics, with one row for each trial and epoch."""
        from sweep.results.tables import history_table

        return history_table(self.state).to_pandas()

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A table of configurations, best first, with the `mean`, `std` and `count` of scores."""
        from sweep.results.summaries import summary_table

        return summary_table(self.state).to_pandas()

    @property
    def pareto(self) -> list[TrialResult]:
        """One trial for each configuration that no other beats on every objective."""
        return [self[best_repeat(self.state, each).number] for each in pareto_front(self.state)]

    def lineage(self, trial: int | TrialResult | None = None) -> "pd.DataFrame":
        """A table of the parameters that a `pbt` trial and its ancestors trained with.

            study.lineage()[["first_epoch", "last_epoch", "lr"]]

        Args:
            trial: A trial or its number. The default is the best trial.
        """
        from sweep.results.summaries import lineage_table

        trial = self.best if trial is None else trial
        number = trial.number if isinstance(trial, TrialResult) else trial
        return lineage_table(self.state, self[number].record).to_pandas()

    @property
    def best(self) -> TrialResult:
        """The best trial. Raises SweepError if no trial has a score yet, or meets `require`."""
        if top := self.top(1):
            return top[0]
        unscored = f"No trial of {display_path(self.dir)} has a score yet."
        raise SweepError(why_no_leader(self.state) or unscored)

    def top(self, count: int) -> list[TrialResult]:
        """One trial for each of the best configurations that meet `require`, best first.

            scores = [trial.score for trial in study.top(3)]

        Args:
            count: The most trials to return.
        """
        return [self[trial.number] for trial in leaders(self.state, count)]

    @cached_property
    def confirmation(self) -> Findings | None:
        """What `sweep confirm` found, or None if no confirmation holds for today's sweep file."""
        return findings_of(self.state)

    def add(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> str:
        """Has a configuration tried next, on top of the budget, during a run or in the next one.

            study.add(lr=0.01, optimizer="adam")

        Args:
            values, named: Values by name. The sampler chooses those that are left out.

        Returns:
            A sentence that says what will happen.
        """
        run = last_run(self.paths.journal)  # a later one may have another space
        study = self if run and run["time"] == self.state.run.time else load(self.dir)
        return ask_to_add(self.paths, study.state, {**(values or {}), **named})

    def stop(self, trial: int | TrialResult | None = None) -> str:
        """Ends a trial for good as `pruned`, or else ends the run as Ctrl-C does.

            study.stop(7)

        Args:
            trial: A trial or its number. Without one, the run ends.

        Returns:
            A sentence that says what will happen.
        """
        if trial is None:
            return ask_to_halt(self.paths)
        number = trial.number if isinstance(trial, TrialResult) else trial
        study = self if number < len(self) else load(self.dir)  # it may be newer than this copy
        return ask_to_stop(self.paths, study.state, study[number].number)

    def to_optuna(self, storage: str | None = None) -> "optuna.Study":
        """A copy of the study for Optuna's tools.

            optuna.visualization.plot_slice(study.to_optuna())

        Args:
            storage: The URL of an Optuna storage to write the copy to. By default it is in memory.
        """
        from sweep.integrations.optuna import to_optuna

        return to_optuna(self.state, self.dir.name, storage)

    def _repr_html_(self) -> str:
        return summary_html(self.state, self.dir, self.live)

    def __getitem__(self, number: int) -> TrialResult:
        if not 0 <= number < len(self):
            raise IndexError(f"There is no trial {number}: the study has {len(self)}, from 0.")
        return TrialResult(self.paths, self.state, self.state.trials[number])

    def __iter__(self) -> Iterator[TrialResult]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self.state.trials)

    def __repr__(self) -> str:
        return f"<Study {display_path(self.dir)}: {counted(len(self), 'trial')}>"


def load(source: str | os.PathLike[str]) -> Study:
    """Reads a study. This changes nothing, and is safe during a run.

        model = sweep.load("runs/net").best.model()

    Args:
        source: The study's folder, or its sweep file.

    Raises:
        InputError: There is no study there.
    """
    path = Path(source)
    paths = StudyPaths(path.absolute())
    orphans: list[str] = []
    if path.is_file():
        check_owner(file := open_sweep_file(path), is_reading=True)
        paths, orphans = StudyPaths(file.study), orphan_notes(file)
    if not paths.journal.exists():
        cure = "Give a study's folder or its sweep file; `sweep run FILE` starts one."
        # A study lies under the folder that it was run from, which is often the sweep file's.
        usual = Path(path.parent if path.is_file() else "", "runs", path.stem)
        if StudyPaths(usual).journal.exists():
            cure = f"Did you mean {usual}?"
        missing = f"There is no study at {display_path(paths.root)}. {cure}"
        raise InputError("\n".join([missing, *orphans]))
    live = is_live(paths)
    state = JournalReader(paths.journal).catch_up()
    if not state.runs:
        raise SweepError(f"{display_path(paths.root)} has recorded nothing yet.")
    if not live:
        state.interrupt_running()
    return Study(paths, state, live)

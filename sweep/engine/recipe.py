"""How a finished trial's network and data were made, so that they can be made again."""

import os
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sweep.data.folds import Fold
from sweep.data.loaders import name_and_options
from sweep.data.loading import Data, load_data
from sweep.engine.builder import Builder
from sweep.engine.network import Network
from sweep.errors import InputError, SweepError
from sweep.spec.space import Params
from sweep.store.paths import StudyPaths
from sweep.store.state import Run, State, TrialState
from sweep.usercode import importing
from sweep.usercode.fingerprints import matches


@dataclass(frozen=True)
class Recipe:
    """What made one trial: the `run` that trained it, its `params` and `seed`, and its `study`."""

    run: Run
    params: Params
    seed: int
    study: Path
    source_copy: Path  # the study's own copy of the user's Python files
    fold: Fold | None = None

    @classmethod
    def of(cls, paths: StudyPaths, state: State, trial: TrialState) -> "Recipe":
        """The recipe of a `trial` of the study at `paths`."""
        runs = enumerate(state.runs, 1)
        number, run = [(n, run) for n, run in runs if run.revision == trial.revision][-1]
        fold = Fold(trial.fold or 0, trial.folds) if trial.folds else None
        return cls(run, trial.params, trial.seed, paths.root, paths.source_copy(number), fold)

    def varied(self, params: Params, seed: int) -> "Recipe":
        """The recipe of another trial of the same run and fold. It shares the loaded data."""
        other = replace(self, params=params, seed=seed)
        vars(other).update(data=self.data, builder=self.builder)
        return other

    @cached_property
    def data(self) -> Data:
        """The trial's data, loaded again, provided that its files have not changed."""
        for name, fingerprint in self.run.sources.items():
            path = self._base / name
            if path.suffix != ".py" and path.exists() and not matches(path, fingerprint):
                raise SweepError(f"{path} has changed since this trial trained. Put it back.")
        reference, options = name_and_options(source := self.run.spec.data or {})
        # Data files lie around the original, so prefer it to the copy for as long as it lasts.
        is_gone = reference and ":" in reference and not _has(self._base, reference)
        base = self.source_copy if is_gone else self._base
        try:
            return load_data(source, base, self.run.spec.seed, self.fold)
        except InputError as error:
            message = f"The study's data is needed, but loading it failed: {error}"
            named = options.get("path")
            if is_gone or (named and not (self._base / Path(str(named)).expanduser()).exists()):
                message += " If the study has moved, run this from its sweep file's folder."
            raise SweepError(message) from None

    @cached_property
    def builder(self) -> Builder:
        """The trial's `build`, from the study's copy if the original has changed or gone."""
        reference = importing.qualified(self.run.spec.model or "", "build")
        copied = [name for name in self.run.sources if (self.source_copy / name).is_file()]
        is_unchanged = all(matches(self._base / name, self.run.sources[name]) for name in copied)
        use_copy = not is_unchanged and _has(self.source_copy, reference)
        return Builder(importing.load(reference, self.source_copy if use_copy else self._base))

    def network(self) -> Network:
        """The trial's network, built again, with its initial weights."""
        # Importing from the study must leave nothing in it.
        before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            builder, data = self.builder, self.data
            model = builder.build(data, builder.arguments(self.params), self.seed)
            return Network(model, data, self.run.spec.ranked_names)
        finally:
            sys.dont_write_bytecode = before

    @cached_property
    def _base(self) -> Path:
        """The sweep file's folder: where the study last saw it, or else the working directory."""
        places = (Path(os.path.normpath(self.study / self.run.base)), Path.cwd())
        return max(
            places, key=lambda place: sum((place / name).exists() for name in self.run.sources)
        )


def _has(folder: Path, reference: str) -> bool:
    target = reference.rpartition(":")[0]
    if target.endswith(".py"):
        return (folder / target).exists()
    return bool(importing.find_module(target, [str(folder)]))

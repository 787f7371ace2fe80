"""`init_from`: a new trial's first weights, taken from a trial of another study."""

import math
import shutil
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
from pydantic import Field

from sweep.engine import adapted
from sweep.engine.variables import GENERATOR, NATIVE, native_variables, weight_variables, within
from sweep.errors import InputError, SweepError
from sweep.search.ranking import leaders
from sweep.spec.options import Section, parse_options
from sweep.store.files import sync_file_system
from sweep.store.journal import JournalReader
from sweep.store.lookup import Epoch, find_checkpoint
from sweep.store.paths import StudyPaths
from sweep.store.weights import FILE, WEIGHTS, Arrays, read_arrays, write_arrays

KEY = ("init_from",)
_BY_NAME = "Layers are matched by name, so give them the same names in both."


class _Source(Section):
    path: str = Field(description="the folder of a study, a trial or a checkpoint")
    trial: int | None = Field(None, description="a trial's number")
    epoch: Epoch = Field("best", description="an epoch's number, best or latest")
    reshape: bool = Field(False, description="true or false")


class WarmStart:
    """The weights that `source`, the value of `init_from`, names. Its path is relative to `base`,
    and `study` is the one that starts from them.
    """

    def __init__(self, source: str | Mapping[str, Any], base: Path, study: StudyPaths) -> None:
        given = {"path": source} if isinstance(source, str) else source
        self._source = parse_options(_Source, given, KEY)
        self._path = (base / Path(self._source.path).expanduser()).resolve()
        self._copy, self._is_pinned = study.init_from, False

    @property
    def origin(self) -> str:
        """The folder of the checkpoint that the weights came from."""
        return self._start[1]["origin"]

    def pin(self) -> bool:
        """Copies the weights into the study, since their source may train on, move or go.

        The first worker to do so decides for all. Returns whether this was the first call.
        """
        if not self._copy.exists():
            aside = self._copy.with_name(f".{uuid.uuid4().hex}.{self._copy.name}")
            aside.mkdir(parents=True)
            try:
                write_arrays(aside, *self._start)
                sync_file_system(aside)
                aside.rename(self._copy)  # fails if another worker's is there
            except OSError:
                if not self._copy.exists():
                    raise
            finally:
                shutil.rmtree(aside, ignore_errors=True)
        if is_first := not self._is_pinned:
            self._start, self._is_pinned = read_arrays(self._copy), True
        return is_first

    def _find_checkpoint(self) -> Path:
        path, number = self._path, self._source.trial
        if (path / FILE).exists():
            return path
        is_trial = StudyPaths(path.parent.parent).journal.exists() and path.is_dir()
        if not (is_trial or StudyPaths(path).journal.exists()):
            raise InputError(f"{path} is not the folder of a study, a trial or a checkpoint.", KEY)
        try:
            paths = StudyPaths(path.parent.parent if is_trial else path)
            state = JournalReader(paths.journal).catch_up()
            if is_trial:
                number = [trial.name for trial in state.trials].index(path.name)
            if number is not None and not 0 <= number < len(state.trials):
                raise SweepError(f"there is no trial {number}: it has {len(state.trials)}, from 0.")
            if not (found := leaders(state, 1) if number is None else [state.trials[number]]):
                raise SweepError(f"no trial of {path} has a score yet.")
            return find_checkpoint(paths, found[0], self._source.epoch).path
        except (SweepError, LookupError, ValueError) as error:
            raise InputError(str(error), KEY) from None

    @cached_property
    def _start(self) -> tuple[Arrays, dict[str, Any]]:
        """The weights, and a note of their origin."""
        if self._copy.exists():
            return read_arrays(self._copy)
        origin = self._find_checkpoint()
        if not (origin / FILE).exists():
            raise InputError(f"{origin} was not saved by a model or sweep.keras.fit.", KEY)
        groups = (read_arrays(origin, group)[0] for group in (WEIGHTS, NATIVE, adapted.ADAPTED))
        return {k: v for group in groups for k, v in group.items()}, {"origin": str(origin)}

    def apply(self, model: keras.Model, pin: bool = True) -> None:
        """Gives a built model the source's weights, statistics and vocabularies. Call it before the
        model is traced. Unless `pin` is false, the source is first copied into the study.
        """
        if pin:
            self.pin()
        variables = weight_variables(model) | {
            name: variable
            for name, variable in native_variables(model).items()
            if name in self._start[0] and not name.endswith(GENERATOR)
        }
        for name, array in self.weights_for(variables).items():
            variables[name].assign(array)
        adapted.refresh_statistics(model)
        layers = {layer.name: layer for layer in adapted.adaptable_layers(model)}
        source = {learned["name"]: learned for learned in adapted.unpack_adapted(self._start[0])}
        if (ours := layers.keys() - source.keys()) and (theirs := source.keys() - layers.keys()):
            raise InputError(
                f"the network needs the vocabulary or bins of {min(ours)}, but that trial has "
                f"those of {min(theirs)}. {_BY_NAME}",
                KEY,
            )
        for name in layers.keys() & source.keys():
            try:
                adapted.teach(layers[name], source[name])
            except (KeyError, RuntimeError, ValueError) as error:
                raise InputError(
                    f"{name} cannot take what it had in that trial: {error}", KEY
                ) from None

    def weights_for(self, wanted: Mapping[str, Any]) -> Arrays:
        """An array for each of the `wanted` variables. They are matched by name, unlike those of a
        resume, since the other network may have more layers.
        """
        return {name: self._fitted(name, variable) for name, variable in wanted.items()}

    def _fitted(self, name: str, variable: Any) -> Any:
        shown, shape = name.removeprefix(WEIGHTS), tuple(variable.shape)
        arrays = self._start[0]
        if name not in arrays:
            known = ", ".join(other.removeprefix(WEIGHTS) for other in within(WEIGHTS, arrays))
            cause = f"the network needs {shown}, but that trial has only {known}."
            raise InputError(f"{cause} {_BY_NAME}", KEY)
        array = arrays[name]
        is_same_size = array.size == math.prod(shape)
        if array.shape != shape and not (is_same_size and self._source.reshape):
            reshape = "The sizes are equal: `{path: ..., reshape: true}` would reshape it."
            cure = reshape if is_same_size else "Use the same sizes in both."
            raise InputError(
                f"{shown} has shape {array.shape} in that trial, but {shape} here. {cure}", KEY
            )
        return array.reshape(shape).astype(keras.backend.standardize_dtype(variable.dtype))

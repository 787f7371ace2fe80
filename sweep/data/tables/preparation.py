"""What was learned from a table's training rows, as JSON that can prepare any other rows."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from sweep.data.images.pixels import Pixels
from sweep.data.tables import files
from sweep.data.tables.kinds import MAX_CATEGORIES, Kind
from sweep.data.tables.options import Options, Reading
from sweep.data.tables.table import Table
from sweep.data.tables.text import Tokenized
from sweep.data.tables.words import loose, quoted, some, tidy
from sweep.data.targets import Task
from sweep.errors import InputError
from sweep.spec.options import parse_arguments
from sweep.store.journal import last_run
from sweep.store.paths import StudyPaths


class Scaled(BaseModel):
    """A column of numbers, or of dates as days. A missing cell counts as the mean."""

    name: str
    kind: Literal["number", "date"]
    mean: float = 0.0
    scale: float = 1.0
    flag_missing: bool = False  # adds an input that is 1 where the cell was missing

    def _read(self, table: Table) -> np.ndarray:
        column = table.find(self.name)
        return column.dates if self.kind == "date" else column.numbers

    def encode(self, table: Table) -> np.ndarray:
        """The scaled value of this column in each of the table's rows, or NaN."""
        return (self._read(table) - self.mean) / self.scale

    def fit(self, table: Table, rows: np.ndarray) -> Self:
        """Learns the mean and scale from the rows at the positions `rows`."""
        values = self._read(table)[rows]
        missing = np.isnan(values)
        self.flag_missing = bool(missing.any())
        known = values[~missing] if self.flag_missing else values
        if len(known):
            # Not `std() or 1`: rounding leaves a constant column a tiny deviation.
            self.mean, self.scale = float(known.mean()), float(known.std() if np.ptp(known) else 1)
        return self


class Labelled(BaseModel):
    """A column of categories. A missing cell is the category "", and an unknown one comes last."""

    name: str
    categories: list[str] = []

    def encode(self, table: Table) -> np.ndarray:
        """The number of this column's category in each of the table's rows."""
        spelling, (names, codes) = table.reading.spelling, table.find(self.name).labels
        known = {spelling(category): code for code, category in enumerate(self.categories)}
        return np.array([known.get(spelling(name), len(known)) for name in names], np.int32)[codes]

    def fit(self, table: Table, rows: np.ndarray, limit: int | None = None) -> Self:
        """Learns the `limit` commonest categories from the rows at the positions `rows`."""
        names, codes = table.find(self.name).labels
        commonest: dict[str, str] = {}
        for code in pd.Series(codes[rows]).value_counts().index:
            commonest.setdefault(table.reading.spelling(names[code]), names[code])
        self.categories = sorted(list(commonest.values())[:limit], key=loose)
        if self._are_integers():
            self.categories.sort(key=int)
        return self

    def check_encoding(self, table: Table) -> None:
        """Refuses UTF-8 that was read in another encoding, and would pass for new categories."""
        encoding, column = table.reading.encoding, table.get(self.name)
        garbled = {tidy(name.encode().decode(encoding, "replace")) for name in self.categories}
        garbled -= set(self.categories)
        if column and (found := np.isin(column.labels.names, list(garbled))).any():
            problem = f'is UTF-8 that was read as {encoding}. Pass encoding="utf-8".'
            raise column.fault(found[column.labels.codes], problem)

    def labels(self) -> np.ndarray:
        """The categories with the type that they had in the table."""
        if self.categories == ["false", "true"]:
            return np.array([False, True])
        return np.array(self.categories).astype(np.int64 if self._are_integers() else str)

    def _are_integers(self) -> bool:
        return all(re.fullmatch("0|-?[1-9][0-9]{0,17}", label) for label in self.categories)


class Preparation(BaseModel):
    """Turns a table's rows into a network's input, and its output into the target's own terms.

        preparation = sweep.Preparation.load("houses.preparation.json")
        prices = preparation.decode(model.predict(preparation.apply("new_houses.csv")))

    Attributes:
        reading: How the sweep file said that cells are written.
        numbers: The input columns of numbers or dates, each with its mean and scale.
        labels: The input columns of categories, each with its `categories`.
        texts: The input columns of free text, each with its `vocabulary`.
        target: The predicted column. For classes, its `categories` name the network's outputs.
        shape: The shape of one input where the table is one array of images, or else None.
        images: How each file is read, where the data was a folder of images and not a table.
    """

    format: Literal[1] = 1
    reading: Reading
    numbers: list[Scaled]
    labels: list[Labelled]
    texts: list[Tokenized] = []
    target: Scaled | Labelled
    shape: tuple[int, ...] | None = None
    images: Pixels | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads `path`: the .preparation.json that `sweep export` wrote, or a study's folder.

        With `folds` each trial has its own, so give the trial's folder: `study.best.dir`.
        """
        if (run := last_run(StudyPaths(Path(path)).journal)) and run["spec"].get("folds"):
            raise InputError(
                "Each fold of this study has its own preparation. Give a trial's folder, as in "
                "Preparation.load(study.best.dir), or the file that `sweep export` writes."
            )
        file = Path(path, "preparation.json") if Path(path).is_dir() else Path(path)
        try:
            return cls.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            cause = f"There is no {file}. Only a study of a table or of a folder of images has one."
            raise InputError(cause) from None
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f"{file} is not a preparation of format 1: {cause}.") from None

    def apply(self, rows: Any, **reading: Any) -> Any:
        """The network's input for new rows, prepared as the training rows were.

        Args:
            rows: A file's path, a DataFrame, a mapping of columns, or a list of mappings of cells.
                Columns are found by name, and any others are ignored. For a model of a folder of
                images, it is an image's path or a list of paths.
            **reading: Keys such as `encoding` or `decimal`, in place of the sweep file's.
        """
        if self.images:
            return self.images.inputs(rows)
        options = parse_arguments(Reading, self.reading.model_dump() | reading)
        names = [column.name for column in self.numbers + self.labels + self.texts]
        if isinstance(rows, np.ndarray) and not rows.dtype.names:
            arrays = {name.partition("[")[0] for name in names}
            if len(arrays) > 1:
                raise InputError("Columns are found by name: pass a DataFrame or a mapping.")
            rows = {arrays.pop(): rows}
        if isinstance(rows, str | os.PathLike):
            table = files.read(Path(rows), options, names, optional=self.target.name)
            for label in self.labels:
                label.check_encoding(table)
        else:
            table = files.in_memory(rows, options)
        if absent := [quoted(name) for name in names if not table.get(name)]:
            raise InputError(
                f"{table.source} has no column {some(absent)}, which the "
                "model was trained on. Add it, with empty cells if need be, or list it under "
                "`ignore` and train again. If it is there, pass the file's own `encoding`."
            )
        return self.inputs(table)

    def decode(self, predictions: Any, logits: bool | None = None) -> np.ndarray:
        """A label, or an amount in the target's units, for each row of the network's output.

        Args:
            predictions: The network's output, such as `model.predict` returns.
            logits: False if that output went through a sigmoid, or else True. It is needed only
                where one output stands for two classes.
        """
        outputs = np.asarray(predictions, float).reshape(len(predictions), -1)
        expected = 1 if isinstance(self.target, Scaled) else len(self.target.categories)
        if (outputs.shape[1], expected) == (1, 2):
            if logits is None:
                raise InputError("Pass logits=False if the one output is a sigmoid, else True.")
            outputs = np.hstack([np.full_like(outputs, 0 if logits else 0.5), outputs])
        if outputs.shape[1] != expected:
            raise InputError(f"Expected {expected} outputs for each row, got {outputs.shape[1]}.")
        if isinstance(self.target, Scaled):
            return outputs[:, 0] * self.target.scale + self.target.mean
        return self.target.labels()[outputs.argmax(axis=1)]

    def summary(self) -> list[str]:
        """Lines that say what each column became, so that a user can notice a wrong input."""
        target = self.target
        lists = {
            "numbers": [quoted(column.name) for column in self.numbers if column.kind == "number"],
            "dates": [quoted(column.name) for column in self.numbers if column.kind == "date"],
            "categories": [f"{quoted(c.name)} ({len(c.categories)})" for c in self.labels],
            "text": [f"{quoted(c.name)} ({len(c.vocabulary):,} tokens)" for c in self.texts],
            "classes": list(map(quoted, target.categories)) if isinstance(target, Labelled) else [],
        }
        task = "classify" if lists["classes"] else "regress"
        title = f"Table, to {task} {quoted(target.name)}:"
        if self.images:
            title = "Images of {} x {}, in {}:".format(*self.images.size, self.images.color_mode)
        return [title] + [f"  {kind}: {some(names)}" for kind, names in lists.items() if names]

    @classmethod
    def fit(
        cls, table: Table, rows: np.ndarray, kinds: Mapping[str, Kind], options: Options, task: Task
    ) -> Self:
        """Learns a preparation from the rows at the positions `rows`, and looks at no others.

        `kinds` says what each input column holds, and `options` are the table's keys.
        """
        target = table.find(options.target).name
        output = Labelled(name=target) if task == "classify" else Scaled(name=target, kind="number")
        preparation = cls(
            reading=Reading(**table.reading.model_dump(include=set(Reading.model_fields))),
            numbers=[
                Scaled(name=name, kind=kind).fit(table, rows)
                for name, kind in kinds.items()
                if kind in ("number", "date")
            ],
            labels=[
                Labelled(name=name).fit(table, rows, MAX_CATEGORIES)
                for name, kind in kinds.items()
                if kind == "category"
            ],
            texts=[
                Tokenized(name=name, length=options.text_length).fit(
                    table, rows, options.vocabulary
                )
                for name, kind in kinds.items()
                if kind == "text"
            ],
            target=output.fit(table, rows),
        )
        for name, shape in table.shapes.items():
            alone = all(column.startswith(f"{name}[") for column in kinds)
            if alone and len(shape) > 1 and preparation.numeric == np.prod(shape):
                pixels = pd.DataFrame({pixel: table.find(pixel).cells for pixel in kinds})
                preparation._keep_shape(pixels.to_numpy()[rows], shape)
        return preparation

    def _keep_shape(self, values: np.ndarray, shape: tuple[int, ...]) -> None:
        """Gives all pixels one scale, or a convolution would see a distorted image."""
        self.shape = shape
        mean, scale = float(values.mean(dtype=float)), float(values.std(dtype=float)) or 1.0
        for column in self.numbers:
            column.mean, column.scale = mean, scale

    @property
    def numeric(self) -> int:
        """How many inputs come before the one-hot blocks."""
        return sum(1 + column.flag_missing for column in self.numbers)

    @property
    def categories(self) -> list[int]:
        """The width of each one-hot block."""
        return [len(column.categories) + 1 for column in self.labels]

    @property
    def width(self) -> int:
        """How many inputs a row's numbers and categories become."""
        return self.numeric + sum(self.categories)

    def inputs(self, table: Table) -> Any:
        """The network's input for a table that has been read. It is a dict if there is text."""
        if not self.texts:
            return self._features(table)
        tokens = {text.key: text.encode(table) for text in self.texts}
        return tokens | ({"features": self._features(table)} if self.width else {})

    def _features(self, table: Table) -> np.ndarray:
        x = np.zeros((len(table), self.width), np.float32)
        start = 0
        for number in self.numbers:
            values = number.encode(table)
            missing = np.isnan(values)
            x[:, start] = np.where(missing, 0, values)
            if number.flag_missing:
                x[:, start + 1] = missing
            start += 1 + number.flag_missing
        for label, width in zip(self.labels, self.categories, strict=True):
            x[np.arange(len(table)), start + label.encode(table)] = 1
            start += width
        return x.reshape(len(x), *self.shape) if self.shape else x

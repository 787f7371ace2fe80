"""The keys of `data: {path: FILE, target: COLUMN, ...}`, which docs/data.md describes."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from sweep.data.tables.words import loose
from sweep.data.targets import Task
from sweep.errors import InputError
from sweep.spec.options import Section

Words = Annotated[list[str], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
SEPARATOR = '^[^"\r\n]$'
DATE_FORMAT = "^(?:[^%]*%[YymbBdjHIpMSfz])+[^%]*$"


class TableError(InputError):
    """A fault in a table, placed at `data` or at the `key` of `data` that causes it."""

    def __init__(self, message: str, *key: str) -> None:
        super().__init__(message, key=("data", *key))


class Reading(Section):
    """The keys that say how cells are written. None leaves it to the file, which may be refused."""

    model_config = ConfigDict(strict=False, coerce_numbers_to_str=True)  # as in `missing: -999`

    columns: Words | None = Field(None, min_length=1, description="a name for each column")
    encoding: str = "utf-8"
    separator: str | None = Field(None, pattern=SEPARATOR, description='one character, such as ";"')
    decimal: Literal[".", ","] | None = None
    date_format: str | None = Field(None, pattern=DATE_FORMAT, description='codes like "%d/%m/%Y"')
    missing: Words | None = None
    spellings: Literal["merge", "keep"] | None = None

    def spelling(self, label: str) -> str:
        """The form that `label` shares with every label that counts as the same category."""
        return label if self.spellings == "keep" else loose(label)


class Shares(Section):
    """The keys that say how much of the data is held out."""

    model_config = ConfigDict(strict=False)

    validation: float = Field(0.15, gt=0, le=0.5)
    test: float = Field(0.15, ge=0, lt=0.5)


class Options(Shares, Reading):
    """Every key of a table: how to read it, what to predict, and how to split it."""

    other_names = {"sample_weight": "weight", "header": "columns", "names": "columns"}

    path: str | None = None
    target: str = Field(description="the name of the column to predict")
    task: Task | None = None
    group: str | None = Field(None, description="the name of one column")
    order: str | None = Field(None, description="the name of one column")
    weight: str | None = Field(None, description="the name of one column")
    ignore: Words = []
    numeric: Words = []
    categorical: Words = []
    text: Words = []
    vocabulary: int = Field(10_000, gt=2)
    text_length: int = Field(256, gt=0)

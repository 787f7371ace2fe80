"""The keys of `data: {path: FILE, target: COLUMN, ...}`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sweep.data.tables.words import loose
from sweep.data.targets import Task
from sweep.errors import InputError, suggest

Words = Annotated[list[str], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
_EXPECTED = {
    "separator": 'expected one character, such as ";" or "\\t"',
    "date_format": 'expected strptime codes, such as "%d/%m/%Y"',
}


class TableError(InputError):
    """A fault in a table, placed at `data` or at the key of `data` that causes it."""

    def __init__(self, message: str, *key: str) -> None:
        super().__init__(message, key=("data", *key))


class Reading(BaseModel):
    """How cells are written. None leaves it to the file, which is refused if it cannot tell."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    encoding: str = "utf-8"
    separator: str | None = Field(None, pattern='^[^"\r\n]$')
    decimal: Literal[".", ","] | None = None
    date_format: str | None = Field(None, pattern="^(?:[^%]*%[YymbBdjHIpMSfz])+[^%]*$")
    missing: Words | None = None
    spellings: Literal["merge", "keep"] | None = None

    @property
    def marks(self) -> str:
        """The decimal marks to try."""
        return self.decimal or ".,"

    def spelling(self, label: str) -> str:
        """The same for labels that count as one."""
        return label if self.spellings == "keep" else loose(label)

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        for name in map(str, options):
            if name not in cls.model_fields:
                raise TableError(f"unknown key {name!r}. {suggest(name, cls.model_fields)}", name)
        try:
            return cls.model_validate(dict(options))
        except ValidationError as error:
            fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "missing":
            raise TableError("a table needs `target`, the name of the column to predict.")
        raise TableError(f"{_EXPECTED.get(name, fault['msg'])}, not {fault['input']!r}.", name)


class Options(Reading):
    path: str | None = None
    target: str
    task: Task | None = None
    validation: float = Field(0.15, gt=0, le=0.5)
    test: float = Field(0.15, ge=0, lt=0.5)
    ignore: Words = []
    numeric: Words = []
    categorical: Words = []

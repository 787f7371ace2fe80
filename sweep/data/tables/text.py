"""A table's column of free text, as the numbers of its words in a vocabulary."""

import unicodedata
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from sweep.data.tables.options import TableError
from sweep.data.tables.table import Table

_CHUNK = 2000  # rows whose words are held at once


class Tokenized(BaseModel):
    """A column of text. A row becomes `length` tokens: 0 pads it, and 1 is any unknown word."""

    name: str
    vocabulary: list[str] = []
    length: int

    @property
    def key(self) -> str:
        """This column's key in x, which Keras wants as its input's name too."""
        return f"{self.name}_tokens".replace("/", "_")

    def encode(self, table: Table) -> np.ndarray:
        """The tokens of this column in each of the table's rows."""
        layer = _vectorizer(vocabulary=self.vocabulary, output_sequence_length=self.length)
        tokens = [layer(texts) for texts in self._chunks(table, np.arange(len(table)))]
        return np.concatenate(
            [np.empty((0, self.length)), *tokens], dtype=np.int32, casting="unsafe"
        )

    def fit(self, table: Table, rows: np.ndarray, size: int) -> Self:
        """Learns a vocabulary of up to `size` tokens from the rows at the positions `rows`."""
        layer, longest = _vectorizer(max_tokens=size), 0
        for texts in self._chunks(table, rows):
            layer.update_state(texts)
            longest = max(longest, *(len(text.split()) for text in texts))
        layer.finalize_state()
        self.vocabulary = list(map(str, layer.get_vocabulary()))
        self.length = min(self.length, longest)
        if len(self.vocabulary) <= 2:
            raise TableError(f"{table.find(self.name)} has no words in its training rows.", "text")
        return self

    def _chunks(self, table: Table, rows: np.ndarray) -> Iterator[list[str]]:
        cells = table.find(self.name).raw_text.fill_null("")
        for start in range(0, len(rows), _CHUNK):
            texts = cells.take(rows[start : start + _CHUNK]).to_pylist()
            # Keras knows the capitals and spaces of ASCII alone.
            yield [unicodedata.normalize("NFKC", text).lower().replace("\0", "") for text in texts]


def _vectorizer(**options: Any) -> Any:
    import keras  # only here, so that other tables need no framework

    return keras.layers.TextVectorization(**options)

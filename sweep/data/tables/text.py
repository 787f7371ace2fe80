"""A table's column of free text, as the numbers of its words in a vocabulary.

The tokens are those of Keras's `TextVectorization`, which cannot run without TensorFlow.
"""

import heapq
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import BaseModel

from sweep.data.tables.options import TableError
from sweep.data.tables.table import Table

_CHUNK = 2000  # rows whose words are held at once
_RESERVED = ["", "[UNK]"]
_PUNCTUATION = string.punctuation.encode()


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
        known = {word.encode(): token for token, word in enumerate(self.vocabulary)}
        tokens = np.zeros((len(table), self.length), np.int32)
        for row, text in zip(tokens, self._texts(table, np.arange(len(table))), strict=True):
            words = _words(text)[: self.length]
            row[: len(words)] = [known.get(word, 1) for word in words]
        return tokens

    def fit(self, table: Table, rows: np.ndarray, size: int) -> Self:
        """Learns a vocabulary of up to `size` tokens from the rows at the positions `rows`."""
        counts: Counter[bytes] = Counter()
        longest = 0
        for text in self._texts(table, rows):
            counts.update(_words(text))
            longest = max(longest, len(text.split()))
        commonest = heapq.nlargest(size - len(_RESERVED), counts, lambda word: (counts[word], word))
        self.vocabulary = _RESERVED + [word.decode() for word in commonest]
        self.length = min(self.length, longest)
        if not commonest:
            raise TableError(f"{table.find(self.name)} has no words in its training rows.", "text")
        return self

    def _texts(self, table: Table, rows: np.ndarray) -> Iterator[str]:
        cells = table.find(self.name).raw_text.fill_null("")
        for start in range(0, len(rows), _CHUNK):
            for text in cells.take(rows[start : start + _CHUNK]).to_pylist():
                yield unicodedata.normalize("NFKC", text).lower().replace("\0", "")


def _words(text: str) -> list[bytes]:
    return text.encode().translate(None, _PUNCTUATION).split()

"""Embedded words of a table's text, pooled and joined to its other columns."""

import keras

from sweep import Data, InputError
from sweep.models.inputs import joined, table_input

REVISION = 1


def build(
    data: Data, embedding: int = 32, window: int = 3, filters: int = 64, dropout: float = 0.0
) -> keras.Model:
    """A network for a table that lists columns under `text`.

    Args:
        embedding: The width of each word's vector.
        window: How many words in a row each of the `filters` sees. Its best match is kept.
        dropout: The rate before the outputs.
    """
    if "vocabularies" not in data.info:
        raise InputError("this model needs a table that lists a column under `text`.", ("data",))
    x, rows = table_input(data)
    for index, (name, vocabulary) in enumerate(data.info["vocabularies"].items()):
        words = keras.layers.Embedding(len(vocabulary), embedding, name=f"words_{index}")(x[name])
        phrases = keras.layers.Conv1D(
            filters, window, padding="same", activation="relu", name=f"phrases_{index}"
        )
        rows.append(keras.layers.GlobalMaxPooling1D()(phrases(words)))
    row = keras.layers.Dropout(dropout)(joined(rows)) if dropout else joined(rows)
    return keras.Model(x, keras.layers.Dense(data.outputs, name="output")(row))

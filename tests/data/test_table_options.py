import csv
import subprocess
import sys
from string import punctuation

import numpy as np
import pandas as pd
import pytest
from table_samples import assert_same_parts, load, people

from sweep.data.tables import files
from sweep.data.tables.options import Options
from sweep.data.tables.preparation import Preparation
from sweep.data.tables.text import Tokenized
from sweep.errors import InputError

PARTS = ("train", "validation", "test")
NAMES = list(people())


def preparation(loaded):
    return Preparation.model_validate(loaded["info"]["preparation"])


def unscaled(loaded, part, column=0):
    number = preparation(loaded).numbers[column]
    return np.round(loaded[part][0][:, column] * number.scale + number.mean)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_columns_names_a_file_with_no_header(tmp_path, separator):
    table = people()
    table.loc[0, "city"] = "Paris, TX"
    text = table.to_csv(index=False, header=False, sep=separator, quoting=csv.QUOTE_NONNUMERIC)
    with pytest.raises(InputError, match="no header, name every column in order under `columns`"):
        load(tmp_path, text)
    assert_same_parts(
        load(tmp_path, "\n" + text.replace("Paris, TX", "Paris,\nTX"), columns=NAMES),
        load(tmp_path, table),
    )
    with pytest.raises(InputError, match=r"4 names, but the first row of t\.csv has 6 cells"):
        load(tmp_path, text, columns=NAMES[2:])
    with pytest.raises(InputError, match="line 61 has 2 cells and `columns` has 6"):
        load(tmp_path, f"{text}1{separator}2\n", columns=NAMES)


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("names", [NAMES, NAMES[:-1]])
def test_new_rows_may_have_a_header_or_lack_the_target(tmp_path, header, names):
    fitted = preparation(load(tmp_path, people().to_csv(index=False, header=False), columns=NAMES))
    people()[names].to_csv(tmp_path / "new.csv", index=False, header=header)
    np.testing.assert_array_equal(fitted.apply(tmp_path / "new.csv"), fitted.apply(people()))


def test_group_keeps_its_rows_together_and_is_no_input(tmp_path):
    patient = np.arange(60) // 4
    table = pd.DataFrame(
        {"x": patient * 3, "who": [f"p{n}" for n in patient], "label": [0, 1] * 30}
    )
    loaded = load(tmp_path, table, group="who")
    assert [len(set(unscaled(loaded, part))) for part in PARTS] == [11, 2, 2]
    assert loaded["train"][0].shape == (44, 1)


def test_order_holds_out_the_latest_rows(tmp_path):
    table = people()
    table["age"] = table.joined.rank() * 2
    loaded = load(tmp_path, table, order="joined")
    ages = np.concatenate([unscaled(loaded, part) for part in PARTS])
    assert ages.tolist() == sorted(table.age) and len(loaded["test"][0]) == 9
    assert [number.name for number in preparation(loaded).numbers] == ["age", "income"]


def test_a_class_that_comes_only_later_keeps_its_name(tmp_path):
    table = pd.DataFrame({"t": range(40), "x": 0.5, "label": ["b", "c"] * 19 + ["a", "a"]})
    loaded = load(tmp_path, table, order="t")
    assert loaded["info"]["classes"] == ["a", "b", "c"] and loaded["test"][1][-1] == 0
    assert "'a' in column 'label' is a class that the split leaves out" in loaded["notes"][0]


def test_weight_follows_its_row(tmp_path):
    loaded = load(tmp_path, people().assign(w=lambda t: t.age * 2), weight="w")
    for part in PARTS:
        np.testing.assert_array_equal(loaded[part][2], unscaled(loaded, part) * 2)
    assert loaded["train"][0].shape == load(tmp_path, people())["train"][0].shape


@pytest.mark.parametrize(
    ("cells", "key", "message"),
    [
        ([None] + ["a", "b"] * 29 + ["a"], "group", "line 2.*needs a `group`"),
        ("a", "group", "same group"),
        ([1.5] * 59 + [None], "order", "line 61.*needs an `order`"),
        (7, "order", "same `order`"),
        ("soon", "order", "not a date"),
        ([1, -1] * 30, "weight", "line 3: '-1'.*0 or more"),
        ("?!", "text", "no words"),
    ],
)
def test_a_column_unfit_for_its_key_is_refused(tmp_path, cells, key, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, people().assign(extra=cells), **{key: "extra"})


@pytest.mark.parametrize(
    "labels",
    [
        ["B2", "C1"],
        ["class 1", "class 2"],
        ["1st", "2nd", "3rd", "crew"],
        ["1a", "1b", "2a"],
        ["2", "3", "5more"],
        ["0", "1", "3+"],
        ["0-4", "5-9", "<0"],
        ["'-1'", "'1'"],
        ["A 1", "A 2"],
    ],
    ids=str,
)
def test_labels_that_hold_digits_are_categories(tmp_path, labels):
    loaded = load(tmp_path, pd.DataFrame({"x": labels * 10, "label": labels * 10}))
    assert loaded["info"]["classes"] == preparation(loaded).labels[0].categories == labels


@pytest.mark.parametrize("cells", [["1", "2", "unknown"] * 20, ["1", "2"] * 29 + ["2", "1O"]])
def test_a_word_or_a_slip_among_few_numbers_is_still_questioned(tmp_path, cells):
    with pytest.raises(InputError, match="not a plain number"):
        load(tmp_path, people().assign(age=cells))


@pytest.mark.parametrize(("code", "count"), [(-200, 6), (-1, 6), (999, 1)])
def test_a_missing_value_code_is_noted_until_it_is_listed(tmp_path, code, count):
    table = people()
    table.loc[: count - 1, "age"] = code
    for target in ({}, {"target": "age", "task": "regress"}):
        (note,) = load(tmp_path, table, **target)["notes"]
        assert f"'age' ({count} of 60)" in note and f"`missing: [{code}]`" in note
        assert not load(tmp_path, table, missing=code, **target)["notes"]


def test_a_code_in_the_target_is_missing_with_a_decimal_comma_too(tmp_path):
    loaded = load(tmp_path, "x;label\n" + "1;0,5\n2;1,5\n3;-200,0\n" * 10, missing=-200)
    assert np.isfinite(loaded["train"][1]).all() and len(loaded["train"][1]) == 14


def test_a_row_counter_is_noted_until_it_is_listed(tmp_path):
    table = people().assign(Order=range(1, 61), level=[-1, 0, 1] * 20)
    (note,) = load(tmp_path, table)["notes"]
    assert "'Order' of t.csv only counts the rows" in note
    for key in ("ignore", "numeric", "order"):
        assert not load(tmp_path, table, **{key: "Order"})["notes"]


def test_text_becomes_tokens_of_the_training_rows_words(tmp_path):
    table = people().assign(note=[f"Très BIEN, mot{i}!" for i in range(60)])
    with pytest.raises(InputError, match="under `text`"):
        load(tmp_path, table)
    loaded = load(tmp_path, table, text="note")
    words, x = loaded["info"]["vocabularies"]["note_tokens"], loaded["train"][0]
    assert words[:4] == ["", "[UNK]", "très", "bien"] and len(words) == 4 + len(x["note_tokens"])
    assert (x["note_tokens"] > 1).all() and (loaded["test"][0]["note_tokens"] == [2, 3, 1]).all()
    np.testing.assert_array_equal(x["features"], load(tmp_path, people())["train"][0])
    new = table[:3].assign(note=["bien\xa0TRÈS", None, "bien bien bien bien"])
    assert preparation(loaded).apply(new)["note_tokens"].tolist() == [
        [3, 2, 0],
        [0, 0, 0],
        [3, 3, 3],
    ]
    small = load(tmp_path, table[["note", "label"]], text="note", vocabulary=3, text_length=2)
    assert (
        list(small["train"][0]) == ["note_tokens"]
        and (small["train"][0]["note_tokens"] == [2, 1]).all()
    )


def test_tokens_are_those_of_keras():
    import keras

    random, letters = (
        np.random.default_rng(0),
        list("abé日\x1c\x85  \t\n\v\f\r") * 4 + list(punctuation),
    )
    texts = ["".join(random.choice(letters, random.integers(30))) for _ in range(300)]
    table = files.in_memory(pd.DataFrame({"note": texts}), Options(target="note"))
    column = Tokenized(name="note", length=4).fit(table, np.arange(200), 50)
    layer = keras.layers.TextVectorization(50, output_sequence_length=4)
    layer.adapt(texts[:200])
    assert column.vocabulary == layer.get_vocabulary()
    np.testing.assert_array_equal(column.encode(table), layer(texts))


def test_a_table_needs_no_framework(tmp_path):
    people().assign(note="a word").to_csv(tmp_path / "t.csv", index=False)
    code = """
import pathlib, sys
from sweep.data.loading import load_data
load_data({"path": "t.csv", "target": "label", "text": "note"}, pathlib.Path(), 0)
print({"keras", "tensorflow"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"set()\n"

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from table_samples import assert_same_parts, load, people

from sweep.data import tables
from sweep.data.tables.preparation import Preparation
from sweep.errors import InputError

PARTS = ("train", "validation", "test")


def saved(folder, loaded):
    (folder / "preparation.json").write_text(json.dumps(loaded["info"]["preparation"]))
    return Preparation.load(folder)


def test_the_split_is_seeded_stratified_and_complete(tmp_path):
    table = pd.DataFrame({"x": np.arange(201) / 2, "label": ["a"] * 180 + ["b"] * 20 + ["c"]})
    loaded = load(tmp_path, table)
    counts = [np.bincount(loaded[part][1], minlength=3).tolist() for part in PARTS]
    assert counts == [[126, 14, 1], [27, 3, 0], [27, 3, 0]]
    assert len(np.unique(np.concatenate([loaded[part][0] for part in PARTS]))) == 201
    assert_same_parts(loaded, load(tmp_path, table))
    assert not np.array_equal(loaded["test"][0], load(tmp_path, table, seed=1)["test"][0])
    assert "test" not in load(tmp_path, table, test=0)


def test_held_out_rows_do_not_shape_the_preparation(tmp_path):
    table = people()
    loaded = load(tmp_path, table)
    x, train = saved(tmp_path, loaded).apply(table), loaded["train"][0]
    np.testing.assert_allclose(train[:, :3].mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(train[:, :3].std(axis=0), 1, atol=1e-6)
    held_out = ~np.isin(x[:, 1], train[:, 1])
    table.loc[held_out, ["age", "income", "city"]] = [999, np.nan, "Lima"]
    assert held_out.sum() == 18
    assert load(tmp_path, table)["info"] == loaded["info"]


def test_missing_and_unknown_cells_get_inputs_of_their_own(tmp_path):
    loaded = load(tmp_path, "size,colour,label\n" + "1,red,a\n3,,a\nn/a,red,b\n" * 20, test=0)
    assert (loaded["info"]["numeric"], loaded["info"]["categories"]) == (2, [3])
    preparation = saved(tmp_path, loaded)
    size = preparation.numbers[0]
    rows = [
        {"size": None, "colour": None},
        {"size": 3, "colour": "blue"},
        {"size": 3, "colour": "RED"},
    ]
    three = (3 - size.mean) / size.scale
    expected = [[0, 1, 1, 0, 0], [three, 0, 0, 0, 1], [three, 0, 0, 1, 0]]
    np.testing.assert_allclose(preparation.apply(rows), expected, rtol=1e-6)


def test_the_summary_says_what_each_column_became(tmp_path):
    assert saved(tmp_path, load(tmp_path, people())).summary() == [
        "Table, to classify 'label':",
        "  numbers: 'age', 'income'",
        "  dates: 'joined'",
        "  categories: 'city' (3), 'member' (2)",
        "  classes: 'no', 'yes'",
    ]


def test_a_number_can_stand_for_missing():
    table = pd.DataFrame({"x": [5.0, -999.0] * 20, "label": [0, 1] * 20})
    x, y = tables.from_frame(table, target="label", missing=-999)["train"]
    np.testing.assert_array_equal(x, np.stack([0 * y, y], axis=1))


def test_new_rows_in_any_form_are_prepared_as_the_training_rows_were(tmp_path):
    table = people()
    loaded = load(tmp_path, table)
    preparation = saved(tmp_path, loaded)
    x = preparation.apply(tmp_path / "t.csv")
    assert {row.tobytes() for row in x} == {row.tobytes() for p in PARTS for row in loaded[p][0]}
    new = table.drop(columns="label").iloc[:, ::-1].assign(note="extra")
    new.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    for rows in (new, new.to_dict("list"), new.to_dict("records"), str(tmp_path / "new.csv")):
        np.testing.assert_array_equal(preparation.apply(rows), x)
    np.testing.assert_array_equal(preparation.apply(new.iloc[0].to_dict()), x[:1])
    with pytest.raises(InputError, match="no column 'age', 'city', which the model"):
        preparation.apply(new.drop(columns=["age", "city"]))
    with pytest.raises(InputError, match="row 1: 'old' in column 'age'"):
        preparation.apply(new.assign(age="old"))


def test_new_rows_in_another_encoding_do_not_pass_for_new_categories(tmp_path):
    text = people().to_csv(index=False)
    preparation = saved(tmp_path, load(tmp_path, text.encode("cp1252"), encoding="cp1252"))
    (new := tmp_path / "new.csv").write_bytes(text.encode())
    with pytest.raises(InputError, match=r"'ZÃ¼rich' in column 'city'.*utf-8"):
        preparation.apply(new)
    x = preparation.apply(new, encoding="utf-8")
    np.testing.assert_array_equal(x, preparation.apply(tmp_path / "t.csv"))


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["cat", "dog", "émeu"], {}),
        ([False, True], {}),
        ([-1, 1], {}),
        ([0.0, 1.0, 2.0], {}),
        ([2, 10, 30], {"task": "classify"}),
        (["1", "2", "3+"], {"categorical": "label"}),
        (["NA", "ZA"], {"missing": []}),
    ],
)
def test_predictions_decode_to_the_tables_own_labels(tmp_path, labels, options):
    table = pd.DataFrame({"x": list(range(len(labels))) * 10, "label": labels * 10})
    loaded = load(tmp_path, table, **options)
    x, y = loaded["train"]
    assert loaded["task"] == "classify"
    np.testing.assert_array_equal(np.unique(x, return_inverse=True)[1].ravel(), y)
    assert saved(tmp_path, loaded).decode(np.eye(len(labels))).tolist() == labels


def test_one_output_for_two_classes_must_say_what_it_is(tmp_path):
    preparation = saved(tmp_path, load(tmp_path, people()))
    assert preparation.decode([[0.3]], logits=True).tolist() == ["yes"]
    assert preparation.decode([[0.3]], logits=False).tolist() == ["no"]
    with pytest.raises(InputError, match="logits"):
        preparation.decode([[0.3]])


def test_amounts_are_scaled_for_training_and_decoded_to_their_units(tmp_path):
    loaded = load(tmp_path, people(), target="income", test=0)
    y = np.concatenate([loaded["train"][1], loaded["validation"][1]])
    assert loaded["task"] == "regress"
    assert loaded["train"][1].std() == pytest.approx(1)
    amounts = saved(tmp_path, loaded).decode(y)
    np.testing.assert_allclose(np.sort(amounts), np.sort(people().income), atol=0.01)


def test_an_array_of_images_keeps_its_shape(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (40, 4, 5), np.uint8)
    np.savez(tmp_path / "t.npz", x=images, label=np.arange(40)[:, None] % 2)
    loaded = load(tmp_path, None, "t.npz")
    assert loaded["train"][0].shape == (28, 4, 5)
    x = saved(tmp_path, loaded).apply(images)
    assert np.corrcoef(x.ravel(), images.ravel())[0, 1] == pytest.approx(1)


def test_a_table_too_wide_for_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_VALUES", 100)
    with pytest.raises(InputError, match="60 rows of 10 inputs"):
        load(tmp_path, people())


def test_a_wrong_keyword_argument_is_named(tmp_path):
    with pytest.raises(InputError, match=r"^ignor: unknown key\. Did you mean ignore\?"):
        tables.from_frame(people(), target="label", ignor=["age"])
    with pytest.raises(InputError, match=r"^decimal: expected"):
        saved(tmp_path, load(tmp_path, people())).apply(people(), decimal=";")


def test_from_frame_needs_only_a_bare_import():
    code = "import sweep; print(sweep.trainers.tables.from_frame.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "from_frame\n"

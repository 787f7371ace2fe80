import csv
import unicodedata

import numpy as np
import pandas as pd
import pytest
from table_samples import assert_same_parts, load, people

from sweep.data.loading import load_data
from sweep.errors import InputError

CLEAN = people().to_csv(index=False)
EUROPEAN = people().to_csv(index=False, sep=";", decimal=",")


def incomes(style, **options):
    return people().assign(income=lambda t: t.income.map(style)).to_csv(index=False, **options)


def spoilt(column, cell, row=3):
    table = people().astype({column: "str"})
    table.loc[row, column] = cell
    return table


SAME_TABLE = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": people().to_csv(index=False, sep=";"),
    "tabs": people().to_csv(index=False, sep="\t"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": people().to_csv(index=False, decimal=","),
    "all at once": "\ufeff" + ("Kunden, 2024;;;;;\n;;;;;\n" + EUROPEAN).replace("\n", "\r\n"),
    "dollars": incomes(lambda n: f"{'-' * (n < 0)}${abs(n):,.2f}"),
    "euros": incomes(lambda n: f"{n} €".replace(".", ","), sep=";"),
    "blank rows": CLEAN.replace("yes\n", "yes\n\n,,,,,\n  \n"),
    "title": "Our customers\n\n" + CLEAN,
    "title that names the target": "label,,,,,\nPredict,label\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "spaces": CLEAN.replace(",", ", ").replace(",  TX", ", TX").replace("Oslo", " Oslo "),
    "header case": CLEAN.replace("label", "Label "),
    "boolean case": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "decomposed accent": CLEAN.replace("ü", unicodedata.normalize("NFD", "ü"), 1),
    "no-break space": CLEAN.replace(", TX", ",\xa0TX", 1),
    "index column": people().to_csv(),
    "thousands commas": incomes("{:,}".format),
    "thousands points": incomes(lambda v: f"{v:_}".replace(".", ",").replace("_", "."), sep=";"),
    "thousands spaces": incomes(lambda v: f"{v:_}".replace(".", ",").replace("_", "\xa0"), sep=";"),
    "exponents": incomes("{:+.8E}".format),
    "minus sign": incomes(lambda v: str(v).replace("-", "\N{MINUS SIGN}")),
    "quotes everywhere": people().to_csv(index=False, quoting=csv.QUOTE_ALL),
    "line break in a cell": CLEAN.replace(", TX", ",\nTX"),
    "line break in the header": people().assign(**{"a\nb": None}).to_csv(index=False),
    "only empty rows between": CLEAN.replace("yes\n", "yes\n\n, ,,,,\n"),
    "separator after the header alone": CLEAN.replace("label", "label,"),
    "separator after some rows": CLEAN.replace("yes\n", 'yes,""\n'),
    "row without a target": CLEAN + "30,1.5,Oslo,2020-01-01,True,\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_spreadsheets_file_reads_as_the_clean_one(tmp_path, form):
    assert_same_parts(load(tmp_path, SAME_TABLE[form]), load(tmp_path, CLEAN))


@pytest.mark.parametrize("end", ["", "\n,\n"], ids=["regular", "with a short row"])
def test_numbers_are_read_to_the_last_bit(tmp_path, end):
    random = np.random.default_rng(0)
    values = random.normal(size=(40, 30)) * 10.0 ** random.integers(-20, 20, 30)
    table = pd.DataFrame(values).add_prefix("x").assign(label=[0, 1] * 20)
    table.to_parquet(tmp_path / "t.parquet")
    from_text = load(tmp_path, table.to_csv(index=False) + end)
    assert from_text["info"] == load(tmp_path, None, "t.parquet")["info"]


@pytest.mark.parametrize("separator", ["^", "\\", " ", "§"])
def test_any_character_can_separate(tmp_path, separator):
    table = people().replace("Oslo", f"Os{separator}lo")
    written = table.to_csv(index=False, sep=separator).replace(" no", "   no")
    loaded = load(tmp_path, written, separator=separator)
    assert_same_parts(loaded, load(tmp_path, table))
    assert f"Os{separator}lo" in loaded["info"]["preparation"]["labels"][0]["categories"]


@pytest.mark.parametrize("end", ["", "\nand, more"], ids=["one line", "two lines"])
def test_a_cell_may_be_long(tmp_path, end):
    table = people().assign(note=["word " * 40_000 + end] + [""] * 59)
    assert_same_parts(load(tmp_path, table, ignore="note"), load(tmp_path, CLEAN))


def test_every_format_gives_the_same_data(tmp_path):
    table = people()
    table.to_parquet(tmp_path / "t.parquet")
    arrays = {
        name: table[name].to_numpy(str if name in ("city", "label") else None) for name in table
    }
    np.savez(tmp_path / "t.npz", **arrays)
    for name in ("t.parquet", "t.npz"):
        assert_same_parts(load(tmp_path, None, name), load(tmp_path, CLEAN))


UNCLEAR_DECIMALS = "size;label\n" + "1.250;a\n2.500;b\n" * 10
# The file, words of its message, and the keys that settle it.
AMBIGUOUS = {
    "encoding": (CLEAN.encode("cp1252"), "not utf-8 text", {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), "not utf-8 text", {"encoding": "utf-16"}),
    "separator": (people().to_csv(index=False, sep="~"), "no column", {"separator": "~"}),
    "decimal": (UNCLEAR_DECIMALS, "line 2: '1.250' in column 'size'", {"decimal": ","}),
    "stray word": (spoilt("income", "tbd"), "line 5: 'tbd'", {"missing": "tbd"}),
    "mostly words": (
        people().assign(age=["unknown"] * 57 + [1, 2, 3]),
        "'unknown'",
        {"missing": ["unknown"]},
    ),
    "formula error": (spoilt("income", "#DIV/0!"), "'#DIV/0!'", {"missing": ["#DIV/0!"]}),
    "infinity": (spoilt("income", "inf"), "line 5: 'inf'", {"missing": ["inf"]}),
    "two decimal marks": (spoilt("income", "1,5"), "line 5: '1,5'", {"ignore": ["income"]}),
    "units": (incomes("{} kg".format), "not a plain number", {"ignore": ["income"]}),
    "two currencies": (
        incomes(lambda n: f"{'$€'[n > 99]}{n}"),
        "not a plain number",
        {"ignore": ["income"]},
    ),
    "open range": (spoilt("age", "80+"), "'80+'", {"categorical": ["age"]}),
    "postcode": (spoilt("age", "007"), "leading zero", {"numeric": ["age"]}),
    "date order": (people().assign(joined="01/02/2024"), "not a date", {"date_format": "%d/%m/%Y"}),
    "spelling": (spoilt("city", "OSLO"), "spelt another way", {"spellings": "merge"}),
    "label spelling": (spoilt("label", "yes."), "spelt another way", {"spellings": "keep"}),
    "missing label": (spoilt("label", "NA"), "line 5: 'NA'", {"missing": ["NA"]}),
    "identifier": (people().assign(id=range(60)), "counts the rows", {"ignore": ["id"]}),
    "names": (
        people().assign(name=[f"user_{i}" for i in range(60)]),
        "60 different",
        {"ignore": ["name"]},
    ),
    "grades": (people().assign(label=[3, 5, 8] * 20), "classes or amounts", {"task": "regress"}),
}


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_file_names_the_cause_and_the_key_that_settles_it(tmp_path, form):
    content, cause, cure = AMBIGUOUS[form]
    with pytest.raises(InputError) as caught:
        load(tmp_path, content)
    assert cause in str(caught.value)
    assert f"`{next(iter(cure))}`" in str(caught.value)
    assert len(load(tmp_path, content, **cure)["train"][0]) > 10


@pytest.mark.parametrize(("decimal", "mean"), [(".", 1.875), (",", 1875)])
def test_decimal_decides_the_value(tmp_path, decimal, mean):
    info = load(tmp_path, UNCLEAR_DECIMALS, decimal=decimal)["info"]
    assert info["preparation"]["numbers"][0]["mean"] == mean


def test_dates_in_a_stated_order_are_the_same_days(tmp_path):
    written = people().to_csv(index=False, date_format="%d.%m.%Y")
    assert_same_parts(load(tmp_path, written, date_format="%d.%m.%Y"), load(tmp_path, CLEAN))


def test_another_column_can_prove_the_decimal_mark(tmp_path):
    info = load(tmp_path, "size;part;label\n" + "1.250;0,5;a\n2.500;0,5;b\n" * 10)["info"]
    assert [column["mean"] for column in info["preparation"]["numbers"]] == [1875, 0.5]


def test_parquets_own_types_are_kept(tmp_path):
    table = people().assign(code=["1", "2"] * 30, grade=pd.Categorical([7, 8, 9] * 20))
    table.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="'code' is stored as text"):
        load(tmp_path, None, "t.parquet")
    labels = load(tmp_path, None, "t.parquet", categorical="code")["info"]["preparation"]["labels"]
    assert [column["categories"] for column in labels[-2:]] == [["1", "2"], ["7", "8", "9"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,label\n", {}, "no rows"),
        ("a,label\n1,x\n2,y\n", {}, "none for validation"),
        ("a,label\n" + "1,x\n" * 9, {}, "only class"),
        ("label\n" + "x\ny\n" * 9, {}, "no column to learn from"),
        (CLEAN, {"target": "lable"}, "Did you mean 'label'"),
        (CLEAN, {"ignore": ["agee"]}, "Did you mean 'age'"),
        (CLEAN, {"ignore": "age", "numeric": "age"}, "also under `ignore`"),
        (CLEAN, {"taks": "regress"}, "Did you mean task"),
        (CLEAN, {"task": "regress"}, "'yes' in column 'label' is not a plain number"),
        (CLEAN, {"validation": 15}, "at most 0.5"),
        (CLEAN.replace("age", "city"), {}, "two columns named 'city'"),
        (CLEAN + "1,2,5,Oslo,2020-01-01,True,no\n", {}, "line 62 has 7 cells"),
        (CLEAN + "31,2.5,Os", {}, "line 62 has 3 cells"),
        (CLEAN + '31,2.5,"Oslo\n', {}, "line 62.*quote"),
        (CLEAN + '31,2.5,"Os"lo,2020-01-01,True,no\n', {}, "line 62.*quote"),
        ("Title\n" + CLEAN + "\n\nold,2.5,Oslo,2020-01-01,True,no\n", {}, "line 65: 'old'"),
        ('a,label\n"1\n\n",x,\n2,y\n"3\n",y\n4\n', {}, "line 8 has 1 cell and"),
        (CLEAN + '31,2.5,Oslo,2020-01-01,True,no,"a,"\n', {}, "line 62 has 7 cells"),
        (CLEAN.replace("\n", "\nyears,EUR,,,,-\n", 1), {}, "line 2: 'years'.*\n.*line 2: 'EUR'"),
        ("item,label\n" + "a,1.5\nb,2.5\n" * 9 + "Total,36\n", {}, "line 20.*totals"),
        (spoilt("income", "1e300"), {}, "too large"),
        (spoilt("income", "\x1b[2J"), {}, r"'\\x1b\[2J'"),
        (None, {}, "there is no file"),
        (CLEAN, {"name": "t.xlsx"}, "Save it as"),
        (CLEAN, {"name": "t.parquet"}, "cannot read"),
        (CLEAN, {"name": "t.npz"}, "cannot read"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_faulty_table_is_refused(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message) as caught:
        load(tmp_path, content, **options)
    assert caught.value.key[0] == "data"


def test_an_archive_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "t.npz", x=np.array([{}, {}]), label=[0, 1])
    with pytest.raises(InputError, match="allow_pickle"):
        load(tmp_path, None, "t.npz")


def test_arrays_of_another_length_must_be_ignored(tmp_path):
    x = np.random.default_rng(0).random((40, 3))
    np.savez(tmp_path / "t.npz", x=x, label=[0, 1] * 20, names=["a", "b", "c"])
    with pytest.raises(InputError, match="'names' has 3"):
        load(tmp_path, None, "t.npz")
    assert load(tmp_path, None, "t.npz", ignore="names")["train"][0].shape == (28, 3)


def test_a_percentage_is_a_fraction(tmp_path):
    written = "share,label\n" + "25%,a\n75 %,b\n,a\n50%,b\n" * 10
    plain = "share,label\n" + "0.25,a\n0.75,b\n,a\n0.5,b\n" * 10
    assert load(tmp_path, written)["info"] == load(tmp_path, plain)["info"]


def test_a_row_beyond_the_limit_is_refused_with_the_limit(tmp_path):
    (tmp_path / "t.csv").write_text(f"a,label\n{'x' * 2**25}x,y\n1,z\n")
    with pytest.raises(InputError, match=r"t\.csv has a row of over 16 MB, which is the limit"):
        load_data({"path": "t.csv", "target": "label"}, tmp_path, 0)

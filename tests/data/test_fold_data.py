import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sweep.data.folds import Fold, being_loaded
from sweep.data.loading import load_data
from sweep.data.splitting import split_rows
from sweep.errors import InputError


def splits(count, *arguments, **links):
    found = []
    for number in range(count):
        token = being_loaded.set(Fold(number, count))
        try:
            found.append(split_rows(*arguments, **links))
        finally:
            being_loaded.reset(token)
    return found


def folds_of(source, base, count=3):
    return [load_data(source, base, 0, Fold(number, count)) for number in range(count)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("links", [(), ("groups",), ("order",), ("groups", "order")])
def test_nothing_leaks_into_a_fold(links, seed):
    random = np.random.default_rng(seed)
    strata, groups = (random.random(600) < 0.1).astype(int), random.integers(60, size=600)
    known = {"groups": groups, "order": groups + random.integers(4, size=600).astype(float)}
    given = {name: known[name] for name in links}
    folds = splits(4, strata, 0.15, 0.15, seed, **given)
    test = split_rows(strata, 0.15, 0.15, seed, **given)["test"]
    validated = np.concatenate([fold["validation"] for fold in folds])
    assert len(set(validated)) == len(validated)
    for fold in folds:
        train, validation = fold["train"], fold["validation"]
        assert list(fold["test"]) == list(test)
        assert len(validation) > 50
        sets = [set(groups[rows] if "groups" in links else rows) for rows in fold.values()]
        assert len(set.union(*sets)) == sum(map(len, sets))
        if "order" in links:
            order = known["order"]
            assert order[train].max() < order[validation].min()
            assert order[validation].max() < order[test].min()
        else:
            assert sorted([*train, *validation]) == sorted(validated)
    if not links:
        assert np.ptp([strata[fold["validation"]].sum() for fold in folds]) <= 1


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="5 folds need 5 groups"):
        splits(5, np.zeros(40, int), 0.15, 0, 0, groups=np.arange(40) % 4)


@pytest.mark.parametrize("source", [{"path": "t.csv", "target": "y"}, "table_folds.py:load"])
def test_a_table_is_prepared_inside_each_fold(tmp_path, source):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(5, 3, 90), "y": ["u", "v", "w"] * 30})
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "table_folds.py").write_text(
        "import pandas, sweep\ndef load():\n"
        f"    frame = pandas.read_csv({str(tmp_path / 't.csv')!r})\n"
        "    return sweep.trainers.tables.from_frame(frame, target='y')"
    )
    folds = folds_of(source, tmp_path)
    assert len({str(data.info["preparation"]) for data in folds}) == 3
    assert [data.train[0].mean() for data in folds] == pytest.approx([0] * 3, abs=1e-5)


def test_arrays_are_pooled_and_stratified(tmp_path):
    (tmp_path / "array_folds.py").write_text(
        "import numpy as np\ndef load():\n"
        "    x, y = np.arange(30.0)[:, None], np.array(['a'] * 24 + ['b'] * 6)\n"
        "    return {'train': ({'x': x[:25]}, y[:25]), 'validation': ({'x': x[25:]}, y[25:])}"
    )
    folds = folds_of("array_folds.py:load", tmp_path)
    assert sorted(x for data in folds for x in data.validation[0]["x"][:, 0]) == list(range(30))
    for data in folds:
        assert not set(data.train[0]["x"][:, 0]) & set(data.validation[0]["x"][:, 0])
        assert list(data.validation[1]) == list(data.validation[0]["x"][:, 0] >= 24)
        assert data.validation[1].sum() == 2


def test_each_image_is_validated_once(tmp_path):
    for shade in range(12):
        folder = tmp_path / "pets" / ("train" if shade < 8 else "val") / "ab"[shade % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), 20 * shade).save(folder / f"{shade}.png")
    folds = folds_of({"path": "pets"}, tmp_path)
    assert len({image.mean() for data in folds for image in data.validation[0]}) == 12
    assert [len(data.train[1]) for data in folds] == [8] * 3

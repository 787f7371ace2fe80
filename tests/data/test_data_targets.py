import numpy as np
import pandas as pd
import pytest

from sweep.data.loading import load_data
from sweep.errors import InputError

LOADER = """
import numpy as np

def load(y, **more):
    part = (np.ones((len(y), 2)), np.array(y))
    return {"train": part, "validation": part, **more}
"""


def returned(folder, y, **more):
    (folder / "labels.py").write_text(LOADER)
    return load_data({"name": "labels.py:load", "y": list(y), **more}, folder, 0)


def in_table(folder, y):
    y = list(y) * 10
    pd.DataFrame({"x": np.arange(len(y)) / 2, "y": y}).to_csv(folder / "t.csv", index=False)
    return load_data({"path": "t.csv", "target": "y"}, folder, 0)


@pytest.mark.parametrize(
    ("y", "classes"),
    [(range(100), 100), (range(1, 27), 27), ([0, 2, 5], 6), ([[1, 2], [0, -1]], 3)],
)
def test_integers_that_start_at_0_or_1_are_classes(tmp_path, y, classes):
    data = returned(tmp_path, y)
    assert (data.task, data.outputs) == ("classify", classes)


def test_3_to_8_are_questioned_with_the_cure_of_each_route(tmp_path):
    with pytest.raises(InputError, match=r'from 3 to 8.*load\(\) return "task"'):
        returned(tmp_path, range(3, 9))
    with pytest.raises(InputError, match=r"from 3 to 8.*Set `task`"):
        in_table(tmp_path, range(3, 9))


@pytest.mark.parametrize(
    ("answer", "outputs"),
    [({"task": "classify"}, 9), ({"task": "regress"}, 1), ({"outputs": np.int64(10)}, 10)],
)
def test_task_or_outputs_answers_the_question(tmp_path, answer, outputs):
    assert returned(tmp_path, range(3, 9), **answer).outputs == outputs


def test_a_tables_target_knows_its_own_units(tmp_path):
    data = in_table(tmp_path, range(100, 3100, 100))
    assert data.task == "regress"
    assert np.diff(np.unique(data.train[1])) * data.targets.scale == pytest.approx(100, abs=0.01)
    assert returned(tmp_path, [3.0, 8.0]).targets.scale == 1


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"task": "sort"}, "'task'.*'classify' or 'regress'"),
        ({"outputs": "many"}, "'outputs'.*integer"),
        ({"outputs": {"a": 2}}, "a number if y is not"),
        ({"info": [1]}, "'info'.*mapping"),
        ({"validation": None}, r"validation must be an \(x, y\) pair"),
    ],
)
def test_a_faulty_key_from_load_is_named(tmp_path, more, message):
    with pytest.raises(InputError, match=message) as caught:
        returned(tmp_path, [0, 1], **more)
    assert caught.value.key == ("data",)

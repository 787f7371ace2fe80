"""docs/recipes.md, run as written on studies with the columns of sweeps/logreg.yaml."""

import math
import re

import pytest
from made_studies import make_study
from ruamel.yaml import YAML
from support import REPOSITORY

from sweep.results.tables import TableWriter


def metrics(params, epoch, _):
    accuracy = 1 - abs(math.log10(params["lr"]) + 1) / 10 - 0.1 / epoch
    return {"loss": math.nan if params["lr"] > 1 else 1 - accuracy, "val_accuracy": accuracy}


def test_the_recipes_run_and_agree(tmp_path, monkeypatch):
    studies = []
    for name in ("logreg", "mlp"):
        file = YAML(typ="safe").load(REPOSITORY / "sweeps" / f"{name}.yaml")
        keys = {"minimize": None, "maximize": file["maximize"], "params": file["params"]}
        studies.append(make_study(tmp_path / "runs" / name, metrics, trials=40, epochs=3, **keys))
        TableWriter(studies[-1].state, studies[-1].paths).write()
    monkeypatch.chdir(tmp_path)
    page, made = (REPOSITORY / "docs" / "recipes.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, made)

    leaders = [trial.number for trial in studies[0].top(5)]
    for name in ("top", "duckdb_top", "polars_top"):
        assert list(made[name]["trial"]) == leaders
    assert list(made["curves"][leaders[0]]) == list(studies[0].best.history.val_accuracy)
    assert list(made["by_optimizer"]["max"]) == list(made["polars_by_optimizer"]["score"])
    assert made["by_decade"].max().max() == studies[0].best.score
    assert made["share_diverged"].to_dict() == {0.001: 0, 0.01: 0, 0.1: 0, 1: 1}
    medians = list(made["median_curves"].unstack())
    assert list(made["duckdb_curves"].val_accuracy) == pytest.approx(medians)
    bests = [study.best.score for study in studies]
    assert list(made["comparison"].best) == list(made["duckdb_comparison"].best) == bests

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import sweep
from sweep.engine.recipe import Recipe
from sweep.errors import InputError


def test_each_fold_has_its_own_data_and_preparation(project):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(5, 3, 200), "b": random.normal(size=200)})
    table["y"] = np.where(table.a + random.normal(size=200) > 5, "high", "low")
    table.to_csv(project.root / "t.csv", index=False)
    keys = {"model": "logreg", "data": {"path": "t.csv", "target": "y"}, "minimize": "val_loss"}
    keys |= {"sampler": "grid", "params": {"lr": [0.3, 1.0]}, "workers": 1, "stack": 2}
    project.sweep(**keys, epochs=3, folds=2, require="val_auc > 0.7").run()
    study = sweep.load(project.study)
    assert [trial.fold for trial in study] == [0, 1, 0, 1]
    assert study.summary["feasible"].all()
    with pytest.raises(InputError, match="trial's folder"):
        sweep.Preparation.load(project.study)
    exported = []
    for trial in study[0], study[1]:
        data = Recipe.of(study.paths, study.state, trial.record).data
        x, y = data.validation
        logits = trial.model().predict_on_batch(x)
        auc = roc_auc_score(y, logits[:, 1] - logits[:, 0])
        assert auc == pytest.approx(trial.metrics["val_auc"], abs=1e-4)
        file = trial.trained().export(project.root / f"{trial.number}.keras")[0][1]
        exported.append(sweep.Preparation.load(file).model_dump(mode="json"))
        assert exported[-1] == data.info["preparation"]
    assert exported[0] != exported[1]

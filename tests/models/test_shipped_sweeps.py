"""Shipped sweeps through the real command line, copied away from the repository."""

import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import REPOSITORY, Project

import sweep
from sweep.models import policy
from sweep.models.datasets import customers


@pytest.fixture
def copy(tmp_path):
    project = Project(tmp_path)

    def copy_sweep(name):
        shutil.copy(REPOSITORY / "sweeps" / f"{name}.yaml", tmp_path / "s.yaml")
        return project

    yield copy_sweep
    project.close()


def test_subunit_folders_name_only_their_own_architectures_parameters(copy):
    project = copy("subunit")
    project.run("--trials", 3, "--epochs", 1, "--workers", 1)
    prefixes = {"one_layer": "", "two_layer": "coarse_", "rich": "rich_"}
    assert sorted(project.results.architecture) == sorted(prefixes)
    for trial in project.results.itertuples():
        names = [pair.split("=")[0] for pair in trial.dir.split("/")[-1].split(",")]
        prefix = prefixes[trial.architecture]
        assert names == ["architecture", f"{prefix}window", f"{prefix}stride", "lam_w"]


def test_the_policy_learns_and_resumes_exactly(copy):
    keys = {"function": "policy", "maximize": "greedy_return", "trials": 1, "score": "last"}
    project = copy("policy").sweep(**keys, params={"lr": 0.01})
    project.run("--epochs", 8, "--dir", "straight")
    project.run("--epochs", 2)
    project.run("--epochs", 8)
    straight, resumed = sweep.load(project.root / "straight"), sweep.load(project.study)
    pd.testing.assert_frame_equal(*(s.history.drop(columns="seconds") for s in (straight, resumed)))
    np.testing.assert_equal(resumed.best.weights(), straight.best.weights())

    at_random = resumed.history["return"].iloc[0]
    assert at_random < 30 and resumed.best.score > 150
    model = resumed.best.model()
    alive = policy.play(lambda x: model(x)["policy"], np.random.default_rng(0), explore=False)[2]
    assert alive.sum(axis=0).mean() == resumed.best.score


def test_an_exported_model_and_its_preparation_predict_new_rows(copy):
    project, table = copy("wide_deep"), customers.table()
    table[:4000].to_csv(project.root / "old.csv", index=False, sep=";", decimal=",")
    text = (project.root / "s.yaml").read_text()
    project.write(
        "s.yaml", text.replace("data: customers", "data: {path: old.csv, target: outcome}")
    )
    project.run("--trials", 3, "--workers", 1)
    project.cli("export", "s.yaml", "--out", "best.keras")
    shutil.rmtree(project.study)

    model = keras.saving.load_model(project.root / "best.keras")
    preparation = sweep.Preparation.load(project.root / "best.preparation.json")
    new = table[4000:]
    predicted = preparation.decode(model(preparation.apply(new.drop(columns="outcome"))))
    assert np.mean(predicted == new.outcome) > new.outcome.value_counts(normalize=True).max() + 0.1


def test_a_folder_of_images_is_checked_run_evaluated_and_watched(project):
    for number in range(40):
        (folder := project.root / "pets" / ("dark", "light")[number >= 32]).mkdir(0o777, True, True)
        Image.new("RGB", (8, 8), (number + 200 * (number >= 32),) * 3).save(
            folder / f"{number}.png"
        )
    keys = {"model": "logreg", "minimize": "val_loss", "epochs": 30, "trials": 2, "workers": 2}
    project.sweep(**keys, data={"path": "pets"}, params={"lr": [0.1, 0.2]})
    checked = project.cli("check", "s.yaml")
    assert "Images of 8 x 8, in rgb" in checked and checked.count("Note: the classes are imb") == 1
    assert project.run().count("Note: the classes are imbalanced") == 1
    assert sweep.load(project.study).best.trained().evaluate()["accuracy"] == 1

    Image.new("L", (20, 30), 250).save(project.root / "pets/light/new.jpg")
    assert "pets" in project.run(expect=2)
    with pytest.raises(sweep.SweepError, match="pets has changed"):
        sweep.load(project.study).best.trained().evaluate()

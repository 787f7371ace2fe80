"""What every installation must do. CI repeats these on other Pythons and older libraries."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY, wait_until

import sweep

PREDICT = """
import keras, sweep
preparation = sweep.Preparation.load("s.preparation.json")
outputs = keras.models.load_model("s.keras").predict(preparation.apply("t.csv"), verbose=0)
print(*preparation.decode(outputs))
"""


def test_the_readmes_study_reaches_its_result(project):
    project.cli("run", REPOSITORY / "sweeps/logreg.yaml")
    assert sweep.load(project.root / "runs/logreg").best.score > 0.96


def test_a_table_trains_exports_and_reports(project):
    random = np.random.default_rng(0)
    size, colour = random.normal(size=400).round(3), random.choice(["red", "blue", ""], 400)
    label = np.where(size + (colour == "red") > 0.4, "yes", "no")
    table = pd.DataFrame({"size": size, "colour": colour, "label": label})
    table.assign(gaps=np.where(size > 2, np.nan, 1.5)).to_csv(project.root / "t.csv", index=False)
    project.sweep(model="mlp", data={"path": "t.csv", "target": "label"}, maximize="val_accuracy")
    project.sweep(trials=2, epochs=8, params={"lr": [0.01, 0.03]}).run()
    project.cli("export", "s.yaml")
    printed = subprocess.check_output([sys.executable, "-c", PREDICT], cwd=project.root, text=True)
    assert (np.array(printed.split()) == label).mean() > 0.9
    project.cli("report", "s.yaml")
    assert "val_accuracy" in (project.study / "report.html").read_text()


def test_a_function_is_killed_and_resumes(project):
    run = project.counter('if epoch == 2 and once("waiting"): time.sleep(600)').start()
    wait_until((project.root / "waiting").exists)
    run.kill()
    run.wait()
    assert "Resuming study" in project.run()
    assert list(project.results.score) == pytest.approx([4 / 3, 1 / 3, 4 / 3, 13 / 3])
    assert len(project.history) == 12 and project.trained().count((0, 1)) == 1


def test_a_trial_starts_processes_of_its_own_on_its_share_of_the_cores(project):
    body = """
        import joblib, multiprocessing
        metrics["jobs"] = joblib.effective_n_jobs(-1)
        metrics["sum"] = sum(joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, -2)))
        with multiprocessing.Pool(1) as pool:
            metrics["sum"] += pool.apply(abs, (-3,))
    """
    project.counter(body, epochs=1, params={"x": [0, 1]}).run(env={"SLURM_CPUS_ON_NODE": "2"})
    assert project.results[["jobs", "sum"]].to_numpy().tolist() == [[1, 6], [1, 6]]

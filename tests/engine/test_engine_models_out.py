"""Getting a model out of a real study, after it has moved and the user's files are gone."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from engine_support import HERE, Worker, assert_same

import sweep

CHOOSER = """
import nets

load = nets.load

def build(data, kind):
    return getattr(nets, kind)(data)
"""
SWEEP = """
model: choose.py:build
data: choose.py:load
minimize: val_loss
sampler: grid
epochs: 4
workers: 1
params: {kind: [custom, plain, subclassed], lr: 0.05}
"""


def python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    project, moved = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("far") / "a [b]=c"
    shutil.copy(HERE / "nets.py", project)
    (project / "choose.py").write_text(CHOOSER)
    (project / "s.yaml").write_text(SWEEP)
    python("-m", "sweep", "run", "s.yaml", cwd=project)
    shutil.move(project / "runs/s", moved)
    shutil.rmtree(project)
    before = contents(moved)
    yield sweep.load(moved)
    assert contents(moved) == before


def cross_entropy(logits, y):
    return float(np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(y)), y]))


def test_weights_need_no_tensorflow_and_models_none_of_the_users_files(study, tmp_path):
    from nets import load

    x, y = load()["validation"]
    np.save(tmp_path / "x.npy", x)
    script = """
import sys, numpy as np, sweep
study = sweep.load(sys.argv[1])
print(study[1].weights("latest"), "tensorflow" in sys.modules)
for trial in study:
    np.save(f"{trial.number}.npy", trial.model()(np.load("x.npy")))
    print("nets" in sys.modules)
"""
    printed = python("-c", script, study.dir, cwd=tmp_path).stdout.splitlines()
    assert printed == [
        "<Weights of epoch 4: dense/kernel (6, 5), dense/bias (5,), dense_1/kernel (5, 3), "
        "dense_1/bias (3,)> False",
        *(
            "False",
            "False",
            "True",
        ),  # Keras cannot describe the last, so the study's copy builds it
    ]
    for trial in study:
        logits = np.load(tmp_path / f"{trial.number}.npy")
        assert cross_entropy(logits, y) == pytest.approx(trial.score, rel=1e-5)


def test_eval_and_export_agree(study, tmp_path, monkeypatch):
    import keras
    from nets import load

    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)  # which importing JAX has set
    done = python("-m", "sweep", "eval", study.dir, 1, "--json", cwd=tmp_path)
    assert done.stderr == ""
    assert study[1].trained().export(tmp_path / "m.keras") == ([tmp_path / "m.keras"], {})
    x, y = load()["test"]
    logits = np.array(keras.models.load_model(tmp_path / "m.keras")(x))
    assert json.loads(done.stdout) == {
        "trial": 1,
        "epoch": study[1].best_epoch,
        "loss": pytest.approx(cross_entropy(logits, y), rel=1e-5),
        "accuracy": pytest.approx((logits.argmax(axis=1) == y).mean()),
    }


def test_eval_and_export_take_best_as_logs_does(study, tmp_path):
    from sweep.cli.exporting import export

    done = python("-m", "sweep", "eval", study.dir, "best", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["trial"] == study.best.number
    with pytest.raises(sweep.InputError, match="number or best"):
        export(study.dir, "worst")


def test_an_export_names_the_code_that_it_needs(study, tmp_path):
    arguments = study[0].trained().export(tmp_path / "m.keras")[1]
    assert set(arguments.pop("custom_objects")) == {"Scale", "halve"}
    assert arguments == {"safe_mode": False}


def test_an_epoch_that_was_not_kept_says_so(study):
    with pytest.raises(sweep.SweepError, match="epoch 9 was not kept"):
        study[0].weights(9)


def test_init_from_a_trial_by_number_or_by_folder(study, tmp_path):
    for name, source in enumerate(({"path": str(study.dir), "trial": 1}, str(study[1].dir))):
        worker = Worker(tmp_path / str(name), "nets.py:plain", "nets.py:load", init_from=source)
        assert_same(worker.train(1, frozen={"lr": 0}), study[1].weights())


def test_a_fault_in_the_data_is_not_blamed_on_a_move(tmp_path):
    shutil.copy(HERE / "nets.py", tmp_path)
    (tmp_path / "faulty.py").write_text("from nets import load")
    keys = "model: logreg, data: 'faulty.py:load', minimize: val_loss, sampler: grid, epochs: 1"
    (tmp_path / "s.yaml").write_text(f"{{{keys}, workers: 1, params: {{lr: [0.1]}}}}")
    python("-m", "sweep", "run", "s.yaml", cwd=tmp_path)
    (tmp_path / "faulty.py").write_text("def load():\n    return []\n")
    command = [sys.executable, "-m", "sweep", "eval", "runs/s"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "loading it failed: load() must return" in said
    assert "moved" not in said
    (tmp_path / "faulty.py").unlink()
    (tmp_path / "runs/s/provenance/run-1/source/faulty.py").unlink()
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "If the study has moved" in said

import numpy as np
import pytest

import sweep
from sweep.errors import InputError
from sweep.spec.file import read_sweep_file

HEAD = "function: f.py:train\nminimize: loss\ntrials: 4\n"
CLEAN = HEAD + "params:\n  lr: &rate {float: [1e-3, 1], log: true}\n  other: *rate\n"
CLEAN += "  answer: [no, yes, café, 010, 2024-01-02]\n"


def read(tmp_path, content):
    path = tmp_path / "s.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sweep_file(path).spec


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"---\n# notes\n{CLEAN}\n\nstop:\n".encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    parameters = read(tmp_path, content).space.parameters
    assert parameters["lr"].domain.low == parameters["other"].domain.low == 0.001
    assert list(parameters["answer"].domain.values()) == ["no", "yes", "café", 10, "2024-01-02"]


def params(*lines):
    return HEAD + "params:\n" + "".join(f"  {line}\n" for line in lines)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "epoch: 3", r":4: epoch: unknown key\. Did you mean epochs\?"),
        (HEAD + "stop: {afer: 1h}", r":4: stop\.afer: unknown key\. Did you mean after\?"),
        (HEAD + "pruner: median", r":4: pruner: unknown key\. Did you mean scheduler\?"),
        (HEAD + "direction: minimize", r":4: direction: unknown key\. Name the metric under"),
        (HEAD + "trials: 5", r":4: trials appears twice, on lines 3 and 4"),
        (HEAD + "epochs: ten", r":4: epochs: expected a valid integer, got 'ten'"),
        (HEAD + "workers: 0", r":4: workers: expected greater than 0"),
        (HEAD + "timeout: soon", r":4: timeout: expected a time such as 90s"),
        (HEAD + "model: logreg", r"exactly one of model, function and command"),
        (HEAD + "data: digits", r":4: data: only a model"),
        (HEAD + "params:\n\tx: 1", r":5: not valid YAML.*spaces"),
        (HEAD + "params: [1, 2", r"not valid YAML"),
        ("function: f.py:train\nminimize: loss", r"say how many trials"),
        ("function: f.py:train\ntrials: 2", r"name the metric"),
        ("", r"a sweep file is a mapping"),
        ("method: grid\nparameters: {}", r"import-wandb"),
        (HEAD.encode() + b"# caf\xe9 au lait", r":4: this is not UTF-8"),
        (params("lr: {float: [0, 1], log: true}"), r":5: params\.lr: a log range must start above"),
        (params("lr: {float: [2, 1]}"), r"Try \[1, 2\]"),
        (params("lr: {flaot: [0, 1]}"), r"Did you mean float\?"),
        (params("lr: {min: 0.001, max: 0.1}"), r"written \{float: \[0.001, 0.1\]\}"),
        (params("n: {low: 8, high: 64}"), r"written \{int: \[8, 64\]\}"),
        (params("n: {int: [1, 2.5]}"), r"whole numbers"),
        (params("n: []"), r"at least one value"),
        (params("1: 2"), r"must be text"),
        (params("o: [sgd, adam]", "m: {value: 1, when: {o: sdg}}"), r":6:.*Did you mean sgd\?"),
        (params("a: {value: 1, when: {b: 1}}", "b: {value: 1, when: {a: 1}}"), r"circle"),
        (params("x: {float: [0, 1]}") + "sampler: grid", r":5: params\.x: a grid cannot"),
        (params("x: [1, 2]") + "start_with:\n- {x: 3}", r":7: start_with\.0\.x: 3 lies outside"),
        pytest.param("#" * 300_000, r"at most 256 KiB", id="size"),
        pytest.param("a: " + "[" * 100_000, r"at most 32 levels", id="nesting"),
        pytest.param(BOMB, r"at most 100,000 values", id="aliases"),
        ("a: &a [*a]", r"contains itself"),
    ],
)
def test_errors_give_the_line_and_the_cure(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"function": "missing.py:train"}, "s.yaml:1: function: "),
        ({"function": "train.py:trian"}, "Did you mean train?"),
        ({"function": "broken.py:train"}, "No module named 'not_installed' (broken.py:1)"),
        ({"function": "polcy"}, "Did you mean policy?"),
        ({"sampler": "tep", "trials": 2}, "s.yaml:3: sampler"),
        ({"epochs": None}, "trial.epochs() needs a budget"),
        ({"function": None, "model": "mlp", "data": "digits"}, "nor the engine takes"),
    ],
)
def test_bad_input_exits_2_without_a_traceback(project, keys, message):
    project.write("broken.py", "import not_installed\ndef train(trial): ...")
    output = project.counter(**keys).run(expect=2)
    assert message in output and "Traceback" not in output
    assert not project.trained()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"params": {"learning_rate": 0.1}}, r"Did you mean lr\?"),
        ({"params": {"epochs": [3, 4]}}, "Set `epochs` at the top"),
        ({"data": "loans.csv"}, r"\{path: loans.csv, target: COLUMN\}"),
        ({"data": "loans.py"}, "loans.py:load"),
        ({"maximize": "val_loss"}, "worst trial. Write `minimize: val_loss`"),
        ({"maximize": None, "minimize": "accuracy"}, "Write `maximize: accuracy`"),
        ({"model": print}, "model: .*net.py:build"),
        ({"data": np.zeros(3)}, "data: .*table.parquet"),
    ],
)
def test_a_newcomers_model_gets_the_cure(tmp_path, keys, message):
    valid = {"model": "mlp", "data": "digits", "maximize": "val_accuracy", "trials": 1, "epochs": 1}
    with pytest.raises(InputError, match=message):
        sweep.run(valid | keys, dir=tmp_path / "study")
    assert not list(tmp_path.iterdir())

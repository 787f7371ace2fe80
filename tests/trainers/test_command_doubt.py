"""Output with several meanings is refused, and the `metrics` line that is offered reads it."""

import subprocess
import sys

import pytest
from trainers_support import offers, printing

TOLD = {"arguments": "{epochs}", "epochs": 4}
BAR = "\rEpoch {}: {:3}%|##| 1/2 [00:00<00:00, 9.9it/s, loss={}]"
LAGGING_BAR = "".join(
    BAR.format(epoch, percent, loss) + "~"
    for epoch, percent, loss in [(0, 100, 9), (1, 50, 9), (1, 100, 9), (1, 100, 2), (2, 100, 5)]
)
FOLDS = "".join(f"fold {f}\nepoch 1 loss={f + 4}\nepoch 2 loss={f}\n" for f in (1, 2))
MNIST = "".join(
    f"Train Epoch: {n} [0/64 (0%)]\tLoss: 0.7\n"
    f"Test set: Mean loss: {n}, Accuracy: {160 + 2 * n}/200 ({80 + n}%)\n"
    for n in (1, 2)
)


@pytest.mark.parametrize(
    ("text", "keys", "objective", "values"),
    [
        ("mean loss: 0.5, reg loss: 0.001\n", {}, "loss", [0.5]),
        ("Fit: loss=3\nCheck: loss=4\nFit: loss=1\nCheck: loss=2\n", {}, "loss", [3, 1]),
        (LAGGING_BAR + "\n", {}, "loss", [9, 2, 5]),
        (f"{BAR.format(1, 50, 9)}{BAR.format(1, 60, 8)}\nepoch 1 loss=2\n", {}, "loss", [2]),
        ("epoch 1 step 1 loss=9\nepoch 1 step 2 loss=1\nepoch 1 loss=5\n", {}, "loss", [5]),
        ("Epoch 1\nloss=9\n~loss=5\nEpoch 2\nloss=1\nloss=4\n", {}, "loss", [5, 4]),
        (FOLDS + "mean loss=1.5\n", {}, "loss", [1.5]),
        ("fold 0: loss=1\nfold 1: loss=2\nmean: loss=1.5\n", {}, "loss", [1.5]),
        ("epoch 1 loss=3\nepoch 2 loss=2\nepoch 1 loss=1\n", {}, "loss", [3, 2, 1]),
        ("step 1 loss=3\nstep 2 loss=2\n", {}, "loss", [3, 2]),
        ("loss=3\nloss=2\n", TOLD, "loss", [3, 2]),
        ("loss=5\nloss=4\nloss=3\nloss=2\nloss=1\nloss=6\n", TOLD, "loss", [5, 4, 3, 1]),
        ("Epoch 3/3 loss: 0.5\n", TOLD, "loss", [0.5]),
        (
            "step 0: train loss 2, val loss 9\nstep 50: train loss 2, val loss 4\n",
            {},
            "val_loss",
            [9, 4],
        ),
        (MNIST, {}, "accuracy", [81, 82]),
        (MNIST, {}, "test_accuracy", [81, 82]),
        (MNIST, {}, "test_loss", [1, 2]),
        ("loss: 1\nloss: 3\nMean loss: 2\n", {}, "loss", [2]),
        ("[CV] score=1\n[CV] score=3\n2.0\n", {}, "score", [2]),
        ("[CV] score: (test=1)\n[CV] score: (test=3)\nmean 2.0\n", {}, "score", [2]),
        ("loss=3\nEpoch 1 done\nloss=2\nEpoch 2 done\n", {}, "loss", [3, 2]),
        ("loss=3\nEpoch 1 done\nloss=2\nEpoch 2 done\nloss=2\n", {}, "loss", [3, 2, 2]),
        (
            "{'epoch': 1, 'loss': '3'}\n{'epoch': 1, 'loss': '2'}\n{'epoch': 2, 'loss': '1e-5'}\n",
            {},
            "loss",
            [2, 1e-5],
        ),
    ],
)
def test_the_first_line_offered_reads_the_output(text, keys, objective, values, tmp_path):
    refusal = printing(tmp_path, text, minimize=objective, **keys).train().refusal
    assert "It printed:" in refusal
    (folder := tmp_path / "again").mkdir()
    trial = printing(folder, text, minimize=objective, metrics=offers(refusal)[0], **keys).train()
    assert (trial.status, list(trial.column(objective).values())) == ("complete", values), refusal


def test_the_line_offered_reads_every_objective(tmp_path):
    text, keys = "epoch 1 size 7 loss 2\nepoch 2 size 8 loss 1\n", {"minimize": ["loss", "size"]}
    (metrics,) = offers(printing(tmp_path, text, **keys).train().refusal)
    history = printing(tmp_path, text, metrics=metrics, **keys).train().history
    assert history == {1: {"loss": 2, "size": 7}, 2: {"loss": 1, "size": 8}}


@pytest.mark.parametrize(
    "text",
    [
        "".join(BAR.format(1, percent, percent) for percent in (10, 50, 100)) + "\n",
        "Epoch 1/1 ━━━━ 4/4 0:00:00 • 0:00:00 9it/s v_num: 0.000\n" + " " * 40 + "loss: 0.5\n",
        "loss: 0,35\n",
    ],
)
def test_no_line_is_offered_that_would_give_a_wrong_score(text, tmp_path):
    refusal = printing(tmp_path, text).train().refusal
    assert "sweep.report(loss=" in refusal
    assert offers(refusal) == []


@pytest.mark.parametrize("keys", [{}, TOLD])
@pytest.mark.parametrize(
    "text", ["Training set\nloss: 1\nTest set\nloss: 2\n", "seed=0 loss=1\nseed=1 loss=2\n"]
)
def test_values_with_no_epoch_are_refused_and_each_offer_says_its_score(text, keys, tmp_path):
    refusal = printing(tmp_path, text, **keys).train().refusal
    as_epochs, by_the_last = offers(refusal)
    assert "not a fold (here that reads 1, 2 and scores 1)" in refusal
    assert "\nscore: last\n" in refusal
    assert as_epochs == by_the_last
    assert printing(tmp_path, text, metrics=as_epochs, **keys).train().column() == {1: 1, 2: 2}


def test_a_round_figure_is_not_taken_for_a_rounded_one(tmp_path):
    assert "for one epoch" in printing(tmp_path, "epoch 1 loss=1.0\nloss=0.96\n").train().refusal


def test_reports_with_no_epoch_are_refused(tmp_path):
    text = "".join(f'sweep-report: {{"loss": {n}, "fold": {n}}}\n' for n in (1, 2))
    assert "give their mean" in printing(tmp_path, text).train().refusal


def test_a_pattern_does_not_excuse_a_count_that_starts_again(tmp_path):
    trial = printing(tmp_path, FOLDS, metrics=r"epoch (?P<epoch>\d) loss=(?P<loss>\d)").train()
    assert "give their mean" in trial.refusal


def test_a_refused_study_is_refused_again_and_trains_anew_with_the_line(project):
    project.write(
        "t.py",
        f"""
        import pathlib, sys
        done = pathlib.Path(sys.argv[2], "done")
        if not done.exists():
            done.touch()
            print({FOLDS!r} + "mean loss=" + sys.argv[1])
        """,
    )
    keys = {"minimize": "loss", "sampler": "grid", "params": {"x": [7, 8]}, "resume_args": []}
    project.sweep(command="python t.py {x} {dir}", workers=1, **keys).run(expect=2)
    output = project.run(expect=2)
    line = next(line for line in output.splitlines() if line.startswith("metrics: "))
    with (project.root / "s.yaml").open("a") as file:
        file.write(line)
    project.run()
    assert list(project.history.loss) == [7, 8]


def test_only_reports_count_in_a_script_that_makes_them(project):
    project.write(
        "t.py",
        """
        import contextlib, io, sweep
        for epoch in range(3):
            print("\\rloss=9\\rloss=0\\nepoch 7 loss=0")
            with contextlib.redirect_stdout(io.StringIO()):
                sweep.report({"val/f1": 0.5}, loss=3 - epoch, epoch=epoch)
        """,
    )
    output = project.sweep(command="python t.py", minimize="loss", trials=1).run()
    assert "Warning" not in output
    assert project.history[["epoch", "loss", "val/f1"]].values.tolist() == [
        [n, 4 - n, 0.5] for n in (1, 2, 3)
    ]


def test_report_does_nothing_outside_a_sweep_and_imports_no_library():
    source = """
import sys
before = set(sys.modules)
import sweep
sweep.report(loss=object())
new = {name.partition(".")[0] for name in set(sys.modules) - before}
assert new - set(sys.stdlib_module_names) == {"sweep"}, new
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")

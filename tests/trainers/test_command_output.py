"""Reading programs as people write them: their lines, their count of epochs and their resumes."""

import json
import math
import tracemalloc

import pytest
from trainers_support import LoneTrial, printing, script_trial

from sweep.spec.schema import Spec
from sweep.trainers.command.epochs import MAX_METRICS
from sweep.trainers.command.lines import Doubt
from sweep.trainers.command.output import line_reader


def read(text, objective="loss", **keys):
    line = line_reader(Spec(command="x", minimize=objective, trials=1, **keys)).read(text)
    return line and (line.label, line.metrics)


@pytest.mark.parametrize(
    ("text", "label", "metrics"),
    [
        ("loss=0.3", None, {"loss": 0.3}),
        ("Loss: 3e-2, acc: 91.5%.", None, {"loss": 0.03, "acc": 91.5}),
        ("loss = -inf", None, {"loss": -math.inf}),
        ('{"epoch": 2, "loss": 1, "val": {"f1": 0.5}, "ok": true}', 2, {"loss": 1, "val.f1": 0.5}),
        ("{'loss': 0.5, 'epoch': 1.0}", 1, {"loss": 0.5}),
        ("Epoch [3/10] Train Loss: 0.4 Val Loss: 0.5", 3, {"loss": 0.4, "val_loss": 0.5}),
        ("12:30:01 INFO epoch=4 val/top-1=.5 loss=tensor(2.)", 4, {"val/top-1": 0.5, "loss": 2}),
        ("57/57 - 1s - 9ms/step - loss: 0.1 - val_loss: 0.2", None, {"loss": 0.1, "val_loss": 0.2}),
        ("Epoch 7/20", 7, {}),
        ("Epoch 1,200/2,000", 1200, {}),
        ("Train Loss: 0.5 Valid. Loss: 0.9", None, {"loss": 0.5, "valid_loss": 0.9}),
        ("train Loss: 1 Acc: 0.5 epoch=2", 2, {"loss": 1, "train_acc": 0.5}),
        ("[val] Loss: 1 Acc: 0.7 test_f1=1", None, {"val_loss": 1, "val_acc": 0.7, "test_f1": 1}),
        ("val loss=2 (best val loss=1)", None, {"val_loss": 2, "best_val_loss": 1}),
        ("loss=2 loss=2.0 a=1 a=2", None, {"loss": 2}),
        ("{'loss': '1e-05', 'epoch': '0.25'}", 0.25, {"loss": 1e-5}),
        ('{"best_epoch": 1, "loss": "0.5", "epoch": "3"}', 3, {"best_epoch": 1, "loss": 0.5}),
        ("loss=1,234.5 n=1,000,000 x=0,5", None, {"loss": 1234.5, "n": 1e6}),
        ("a=1,b=2,loss=3", None, {"a": 1, "b": 2, "loss": 3}),
    ],
)
def test_lines_with_figures(text, label, metrics):
    assert read(text) == (label, metrics)


@pytest.mark.parametrize(
    "text",
    [
        "I0000 00:00:1798.2 30384 port.cc:153] version: 2.22.0 date=2027-01-02 mode: info",
        "Resuming from epoch 3",
        "Best epoch: 3, loss=0.1",
        "Epoch:  20%",
        "max_epochs is 5, size: 12MB",
    ],
)
def test_lines_without(text):
    assert read(text) is None


@pytest.mark.parametrize("keys", [{}, {"metrics": r"loss: (\S+)"}, {"metrics": r"loss: ([\d.]+)"}])
def test_an_objective_in_doubt_is_never_guessed(keys):
    assert read("loss: 1,234.5", **keys) == (None, {"loss": 1234.5})
    for text in ("mean loss: 0.5, reg loss: 0.001", "loss: 0,35", "loss: 1,234", "loss: 0,350.1"):
        with pytest.raises(Doubt, match=r"twice|comma"):
            read(text, **keys)


def test_commas_between_groups_and_other_words_for_validation():
    assert read("3,1,250", metrics=r"(?P<epoch>\d+),(?P<loss>\d+),") == (3, {"loss": 1})
    assert read("Valid. Loss: 0.9", "val_loss") == (None, {"val_loss": 0.9})


def test_objectives_that_no_group_could_name():
    assert read("val/top 1=0.3", "val/top 1") == (None, {"val/top 1": 0.3})
    assert read("Validation Loss: 0.3", "Validation Loss") == (None, {"Validation Loss": 0.3})
    assert read("it is 4,", "val/loss", metrics=r"is (?P<val_loss>\S+)") == (None, {"val/loss": 4})


KERAS = (
    "Epoch 1/2\n\r1/2 1s/step - loss: 9~\b\b\r2/2 1s/step - loss: 8\b"
    "\r\x1b[1m2/2\x1b[0m 1s/step - loss: 2 - val_loss: 3\n~"
    "Epoch 2/2\n\r1/2 1s/step - loss: 7\b\r2/2 1s/step - loss: 1 - val_loss: 2\r\n"
    "Restoring model weights from the end of the best epoch: 1.\n"
    "\r1/2 1s/step - loss: 5\b\r2/2 1s/step - loss: 6\n"
)
FRACTIONS = (
    "{'lr': 1, 'epoch': 0.1}\n{'loss': 3, 'epoch': 0.5}\n~{'loss': 7, 'epoch': 1.0}\n~"
    "{'lr': 1, 'epoch': 1.1}\n~{'loss': 5, 'epoch': 1.5}\n{'loss': 4, 'epoch': 2.0}\n"
    "{'seconds': 9, 'epoch': 2.0}\n"
)
TOLD = {"arguments": "{epochs}", "epochs": 2}


@pytest.mark.parametrize(
    ("text", "keys", "history"),
    [
        (KERAS, TOLD, {1: {"loss": 2, "val_loss": 3}, 2: {"loss": 1, "val_loss": 2}}),
        ("epoch 0 loss=2\nepoch 1 loss=1", TOLD, {1: {"loss": 2}, 2: {"loss": 1}}),
        ("loss=2\nacc=5\nloss=1\n", TOLD, {1: {"loss": 2, "acc": 5}, 2: {"loss": 1}}),
        ("epoch 1 loss=2\n~epoch 1 acc=5\n~test=7\n", {}, {1: {"loss": 2, "acc": 5, "test": 7}}),
        ("epoch 1 step 9 loss=2\nsaved with loss=2.0\n", {}, {1: {"loss": 2}}),
        ("\r50%| | 1/2 [00:01<00:01, 1.0it/s, acc=3]loss=2\n", {}, {1: {"loss": 2}}),
        ("loss=9\n~epoch 1 loss=2\n", {}, {1: {"loss": 2}}),
        ("epoch 2 loss=2\nepoch 4 loss=1\n", {}, {2: {"loss": 2}, 4: {"loss": 1}}),
        ('{"step": 900, "loss": 2}\n', TOLD, {2: {"loss": 2}}),
        ("fold 1 acc=4\nfold 2 acc=6\nloss=2\n", {}, {1: {"acc": 6, "loss": 2}}),
        ("epoch 1 loss=2\n", TOLD, {1: {"loss": 2}}),
        ("epoch 2 loss=2\n", TOLD, {2: {"loss": 2}}),
        ('a=1 loss=9\n~loss=8\n~sweep-report: {"loss": 2}\nloss=7\n', {}, {1: {"loss": 2}}),
        ('\rloss=9\rloss=8sweep-report: {"loss": 2, "epoch": 2}\n', {}, {2: {"loss": 2}}),
        ("epoch: 10\nlr=0.1\nepoch 1 loss=2\n", {}, {1: {"loss": 2}}),
        ("lr=0.1\nloss=2\n", {"params": {"lr": 0.1}}, {1: {"loss": 2}}),
        ("{'loss': '0.425', 'epoch': '1'}\n{'loss': 0.425009}\n", {}, {1: {"loss": 0.425009}}),
        ("At first loss=9\nEpoch 1\nloss=2\n", {}, {1: {"loss": 2}}),
        ("loss=1\n~", TOLD, {2: {"loss": 1}}),
        (
            "epoch 0 loss=3\nepoch 1 loss=2\nepoch 2 loss=1\n",
            TOLD,
            {1: {"loss": 3}, 2: {"loss": 1}},
        ),
    ],
)
def test_lines_become_epochs(text, keys, history, tmp_path):
    trial = printing(tmp_path, text, **keys).train()
    assert (trial.status, trial.history) == ("complete", history)


@pytest.mark.parametrize(
    ("keys", "losses"),
    [
        ({}, {1: 3, 2: 7, 3: 5, 4: 4}),
        (TOLD, {1: 3, 2: 4}),
        (TOLD | {"score": "last"}, {1: 7, 2: 4}),
        ({"epochs": 1}, {1: 3}),
    ],
)
def test_no_evaluation_within_an_epoch_is_lost_to_the_score(keys, losses, tmp_path):
    assert printing(tmp_path, FRACTIONS, **keys).train().column() == losses


def test_a_program_that_is_not_told_its_budget_is_stopped_after_it(tmp_path):
    source = "for n in range(1, 10**9): print(f'epoch {n} loss={n}')"
    trial = script_trial(tmp_path, source, epochs=2).train()
    assert (trial.status, trial.column()) == ("complete", {1: 1, 2: 2})


def test_a_program_that_holds_output_back_from_pipes_is_read_as_it_goes(tmp_path):
    command = ["perl", "-e", 'print "epoch 1 loss=2\\n"; sleep 600']
    trial = LoneTrial(tmp_path, command, resume_args=[])
    assert trial.train(halt=lambda: bool(trial.history)).status == "interrupted"
    assert trial.column() == {1: 2}


# Its loss is 1 / (the epochs that its model has had).
RESUMING = """
import sys
from pathlib import Path
end, state = int(sys.argv[1]), Path(sys.argv[2], "state")
done = int(state.read_text()) if "--load" in sys.argv else 0
{}
"""
STYLES = {
    "carries on": "for n in range(done, end): print(f'epoch {n + 1} loss={1 / (n + 1)}')",
    "from zero": "for n in range(done, end): print(f'epoch {n} loss={1 / (n + 1)}')",
    "repeats one": "for n in range(max(done - 1, 0), end): print(f'epoch {n} loss={1 / (n + 1)}')",
    "starts over": "for n in range(end): print(f'epoch {n} loss={1 / (n + 1)}')",
    "counts again": "for n in range(end - done): print(f'epoch {n} loss={1 / (done + n + 1)}')",
    "does not count": "for n in range(done, end): print(f'loss={1 / (n + 1)}')",
    "trains that many more": "for n in range(end): print(f'epoch {n} loss={1 / (done + n + 1)}')",
}


@pytest.mark.parametrize("style", ["carries on", "from zero", "repeats one", "does not count"])
def test_pauses_leave_no_hole_and_no_repeat(style, tmp_path):
    source = RESUMING.format(f"state.write_text(str(end))\n{STYLES[style]}")
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=6, resume_args="--load")
    assert [trial.train(until).status for until in (1, 3, 6)] == ["paused", "paused", "complete"]
    assert trial.column() == {n: 1 / n for n in range(1, 7)}


@pytest.mark.parametrize("style", ["starts over", "counts again", "trains that many more"])
def test_a_count_from_the_start_after_a_pause_is_refused(style, tmp_path):
    source = RESUMING.format(f"state.write_text(str(end))\n{STYLES[style]}")
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=6, resume_args="--load")
    assert "{remaining}" in trial.train(2).train().refusal
    assert trial.column() == {1: 1, 2: 1 / 2}


@pytest.mark.parametrize("resume_args", ["--load", []])
def test_a_count_from_the_start_after_an_interruption_starts_the_trial_again(resume_args, tmp_path):
    source = f"""
    import sys, time
    from pathlib import Path
    state = Path(sys.argv[2], "state")
    loads = {resume_args == []} or "--load" in sys.argv
    done = int(state.read_text()) if loads and state.exists() else 0
    for n in range(1, int(sys.argv[1]) + 1):
        state.write_text(str(done + n))
        print(f"epoch {{n}} loss={{1 / (done + n)}}")
        time.sleep(600 * (n == 2 and not Path("again").exists()))
    """
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=4, resume_args=resume_args)
    trial.train(halt=lambda: len(trial.history) == 2)
    (tmp_path / "again").touch()
    assert trial.train().column() == {n: 1 / n for n in range(1, 5)}


def test_a_program_that_saved_its_end_before_any_epoch_was_recorded_starts_again(tmp_path):
    source = """
    import sys, time
    from pathlib import Path
    if not (state := Path(sys.argv[2], "state")).exists():
        state.touch()
        time.sleep(600 * (not Path("again").exists()))
        print("epoch=1 loss=0.5")
    """
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=1, resume_args=[])
    trial.train(halt=(trial.dir / "state").exists)
    (tmp_path / "again").touch()
    assert trial.train().column() == {1: 0.5}


def test_epochs_that_were_saved_and_never_seen_are_trained_again(tmp_path):
    body = f"""
import time
state.write_text(str(end))
{STYLES["carries on"]}; time.sleep(600 * (not Path("again").exists()))
"""
    source = RESUMING.format(body)
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=3, resume_args="--load")
    trial.train(halt=lambda: bool(trial.history))
    (tmp_path / "again").touch()
    assert trial.train().column() == {n: 1 / n for n in range(1, 4)}


@pytest.mark.parametrize(
    ("style", "line"), [("carries on", "epoch 3 loss="), ("does not count", "loss=")]
)
def test_an_attempt_that_left_no_checkpoint_loses_no_epoch(style, line, tmp_path):
    body = f"""
if Path("stall").exists():
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    Path("stall").unlink()
    signal.sigwait([signal.SIGTERM])
    state.write_text("3")
    sys.exit(print({line!r} + str(1 / 3)))
state.write_text(str(end))
{STYLES[style]}
"""
    source, stall = RESUMING.format(body), tmp_path / "stall"
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=5, resume_args="--load")
    trial.train(2)
    stall.touch()
    assert trial.train(halt=lambda: not stall.exists()).status == "interrupted"
    assert trial.train().column() == {n: 1 / n for n in range(1, 6)}
    assert "starting again" not in trial.log


def test_a_checkpoint_of_0_2_0_resumes(tmp_path, monkeypatch):
    def save(output, folder):
        numbering = {"origin": 0, "shift": 1, "first": {"loss": 1.0}, "last": {"loss": 0.5}}
        row = {"label": 1, "is_counted": True, "metrics": {"loss": 0.5}, "is_sent": True}
        row |= {"weights": {"loss": 2}, "sightings": 1}
        place = {"end": 2, "is_told": True, "goes_on": False, "done": 0, "numbering": numbering}
        place |= {"row": row, "has_begun": True, "stride": 1}
        offset = (trial.dir / "train.log").stat().st_size
        (folder / "output.json").write_text(json.dumps({"place": place, "offset": offset}))

    source = RESUMING.format(f"state.write_text(str(end))\n{STYLES['from zero']}")
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=4, resume_args="--load")
    with monkeypatch.context() as patch:
        patch.setattr("sweep.trainers.command.output.Output._save", save)
        trial.train(2)
    assert trial.train().column() == {n: 1 / n for n in range(1, 5)}
    assert trial.log.count("epoch 0 ") == 1


def test_remaining_is_for_a_program_that_trains_that_many_more(tmp_path):
    source = RESUMING.format(
        STYLES["trains that many more"] + "\nstate.write_text(str(done + end))"
    )
    trial = script_trial(tmp_path, source, "{remaining} {dir}", epochs=5, resume_args="--load")
    assert trial.train(2).train().column() == {n: 1 / n for n in range(1, 6)}
    assert (trial.dir / "state").read_text() == "5"


def test_epochs_printed_while_it_was_being_stopped_are_recovered(tmp_path):
    body = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for n in range(done + 1, end + 1):
    state.write_text(str(n))
    print(f'epoch {n} loss={1 / n}', flush=True)
    if n == 1:
        signal.sigwait([signal.SIGTERM])
    if n == 3:
        break
"""
    trial = script_trial(
        tmp_path, RESUMING.format(body), "{epochs} {dir}", epochs=5, resume_args="--load"
    )
    assert list(trial.train(halt=lambda: bool(trial.history)).history) == [1]
    assert trial.train().column() == {n: 1 / n for n in range(1, 6)}


def test_a_program_that_saved_nothing_is_not_asked_to_load(tmp_path):
    source = RESUMING.format(STYLES["from zero"])
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=4, resume_args="--load")
    assert trial.train(2).train().column() == {n: 1 / n for n in range(1, 5)}


def test_a_program_may_save_beside_our_checkpoints_under_a_like_name(tmp_path):
    body = f"state.parent.mkdir(exist_ok=True)\nstate.write_text(str(end))\n{STYLES['carries on']}"
    source = RESUMING.replace('"state"', '"checkpoints/model_attempt-1"').format(body)
    trial = script_trial(tmp_path, source, "{epochs} {dir}", epochs=4, resume_args="--load")
    assert trial.train(2).train().log.count("epoch 1 ") == 1


def test_without_resume_args_history_is_replaced(tmp_path):
    source = "import sys\nfor n in range(int(sys.argv[1])): print('loss =', sys.argv[1])"
    trial = script_trial(tmp_path, source, "{epochs}", epochs=2).train()
    assert trial.train(epochs=3).column() == {1: 3, 2: 3, 3: 3}


def test_a_clean_exit_with_no_metric_shows_the_pattern_and_the_last_lines(tmp_path):
    trial = printing(tmp_path, "all done\n", metrics=r"L=(?P<loss>\S+)").train()
    assert trial.status == "failed"
    assert r"L=(?P<loss>\S+)" in trial.error
    assert "all done" in trial.error


@pytest.mark.parametrize(
    ("ending", "status", "cause"),
    [("1 / 0", "failed", "status 1: ZeroDivisionError"), ("os.abort()", "crashed", "signal 6")],
)
def test_a_bad_end_keeps_the_output(ending, status, cause, tmp_path):
    trial = script_trial(tmp_path, f"import os; print('loss=2', flush=True); {ending}").train()
    assert (trial.status, trial.column()) == (status, {1: 2})
    assert cause in trial.error
    assert "loss=2" in trial.log


def test_endless_output_does_not_grow_memory(tmp_path):
    source = """
    print("x" * 5_000_000)
    for n in range(1000): print(f"name{n}=1")
    print("loss=2")
    """
    tracemalloc.start()
    trial = script_trial(tmp_path, source).train()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert trial.column() == {1: 2}
    assert len(trial.history[1]) <= MAX_METRICS
    assert peak < 1_500_000

"""`metrics: {file: GLOB}`, on files that are written as the usual loggers write theirs."""

import io
import textwrap

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from trainers_support import offers, script_trial

from sweep import InputError
from sweep.spec.options import parse_options
from sweep.spec.schema import Spec

WRITER = """
import sys, time
from pathlib import Path
def write(name, data, mode="a"):
    path = Path(sys.argv[1], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode + "b") as file:
        file.write(data if isinstance(data, bytes) else data.encode())
    time.sleep(0.12)
"""


def logging(folder, body, glob="**/*", arguments="", **keys):
    source = WRITER + textwrap.dedent(body)
    return script_trial(folder, source, f"{{dir}} {arguments}", metrics={"file": glob}, **keys)


def writing(folder, writes, **keys):
    return logging(folder, f"for each in {writes!r}: write(*each)", **keys)


def events(*scalars):
    records = RecordWriter(buffer := io.BytesIO())
    for step, tag, value in scalars:
        event = Event(step=step)
        event.summary.value.add(tag=tag, simple_value=value)
        records.write(event.SerializeToString())
    return buffer.getvalue()


STEPPED = events(
    (0, "hp_metric", -1), (9, "loss", 3), (9, "epoch", 0), (19, "loss", 2), (19, "epoch", 1)
)
FILES = {
    "sparse rows, and a header that is rewritten": (
        [
            ("m.csv", "epoch,loss,step\r\n0,3,9\r\n"),
            ("m.csv", "", "w"),
            ("m.csv", "acc,epoch,loss,lr,step\r\n,0,3,,9\r\n5,0,,,9\r\n,,,1,10\r\n", "w"),
            ("m.csv", ",1,2,,19\r\n6,1,,,19\r\n"),
        ],
        {1: {"loss": 3, "acc": 5}, 2: {"loss": 2, "acc": 6}},
    ),
    "a test after the last epoch": (
        [("m.csv", "epoch,loss,test\n0,3,\n1,,7\n")],
        {1: {"loss": 3, "test": 7}},
    ),
    "several evaluations in an epoch, at rising steps": (
        [("m.csv", "epoch,step,loss\n0,4,1\n0,9,3\n1,14,5\n1,19,2\n")],
        {1: {"loss": 3}, 2: {"loss": 2}},
    ),
    "half a line, NA, and a second header": (
        [("m.csv", "epoch, loss, x\n1, 3, NA\n2, 1"), ("m.csv", "2, NA\nepoch, loss\n3, 5")],
        {1: {"loss": 3}, 2: {"loss": 12}, 3: {"loss": 5}},
    ),
    "JSON lines beside a binary file": (
        [
            ("w.pt", b"\0loss\n1\n"),
            ("log.txt", '{"step": 1, "loss": "3", "v": {"f1": 1}}\n{"step": 2, "lo'),
            ("log.txt", 'ss": 2}\n'),
        ],
        {1: {"loss": 3, "v.f1": 1}, 2: {"loss": 2}},
    ),
    "events cut anywhere, whose steps are not epochs": (
        [("tfevents.1", STEPPED[start : start + 50]) for start in range(0, len(STEPPED), 50)],
        {1: {"loss": 3}, 2: {"loss": 2}},
    ),
    "events with no epoch": (
        [("tfevents.1", events((5, "x", 1), (100, "loss", 3), (105, "x", 2), (200, "loss", 2)))],
        {1: {"x": 1, "loss": 3}, 2: {"x": 2, "loss": 2}},
    ),
    "one folder of events ahead of the other": (
        [
            ("validation/tfevents.1", events((0, "epoch_loss", 7), (1, "epoch_loss", 6))),
            ("train/tfevents.1", events((0, "epoch_loss", 3))),
            ("train/tfevents.1", events((1, "epoch_loss", 2))),
        ],
        {1: {"loss": 3, "val_loss": 7}, 2: {"loss": 2, "val_loss": 6}},
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_files_become_epochs(kind, tmp_path):
    writes, history = FILES[kind]
    trial = writing(tmp_path, writes).train()
    assert (trial.status, trial.history) == ("complete", history)


@pytest.mark.parametrize(
    "target", ["'m.csv', text, 'a'", "'m.csv', text, 'w'", "f'version_{done}/m.csv', text"]
)
@pytest.mark.parametrize("row", ["{n},{1 / (n + 1)}", ",{1 / (n + 1)}"])
def test_a_resume_may_append_overwrite_or_start_a_file(target, row, tmp_path):
    body = f"""
    state, end = Path(sys.argv[1], "state"), int(sys.argv[2])
    done = int(state.read_text()) if "--load" in sys.argv else 0
    text = "epoch,loss\\n" + "".join(f"{row}\\n" for n in range(done, end))
    write({target})
    state.write_text(str(end))
    """
    trial = logging(tmp_path, body, "**/m.csv", "{epochs}", epochs=6, resume_args="--load")
    assert [trial.train(until).status for until in (2, 3, 6)] == ["paused", "paused", "complete"]
    assert trial.column() == {n: 1 / n for n in range(1, 7)}
    assert "starting again" not in trial.log


@pytest.mark.parametrize("mode", "aw")
def test_a_trial_that_starts_again_reads_nothing_stale(mode, tmp_path):
    body = f"""
    end = int(sys.argv[2])
    rows = "".join(f"{{n}},{{end}}\\n" for n in range(1, end))
    write("m.csv", "epoch,loss\\n0,9\\n" + rows, {mode!r})
    """
    trial = logging(tmp_path, body, arguments="{epochs}", epochs=2).train()
    assert trial.train(epochs=3).column() == {1: 9, 2: 3, 3: 3}


def test_rows_that_were_flushed_as_it_was_stopped_are_recovered(tmp_path):
    body = """
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if "--load" in sys.argv:
        sys.exit(write("m.csv", "3,1\\n"))
    write("m.csv", "epoch,loss\\n1,3\\n")
    signal.sigwait([signal.SIGTERM])
    write("m.csv", "2,2\\n")
    """
    trial = logging(tmp_path, body, resume_args="--load")
    assert trial.train(halt=lambda: bool(trial.history)).column() == {1: 3}
    assert trial.train().column() == {1: 3, 2: 2, 3: 1}


def test_a_row_past_the_rung_of_the_checkpoint_is_an_epoch_of_its_own(tmp_path):
    body = """
    write("m.csv", "3,4\\n" if "--load" in sys.argv else "epoch,loss\\n0,9\\n1,8\\n")
    """
    trial = logging(tmp_path, body, arguments="{epochs}", epochs=4, resume_args="--load").train(2)
    with (trial.dir / "m.csv").open("a") as file:
        file.write("2,1\n")  # as an attempt does that is killed before its first report
    assert trial.train().column() == {1: 9, 2: 8, 3: 1, 4: 4}


def test_a_row_past_the_rung_waits_for_the_next(tmp_path):
    body = """
    write("m.csv", "" if "--load" in sys.argv else "epoch,loss\\n0,9\\n1,8\\n")
    """
    trial = logging(tmp_path, body, arguments="{epochs}", epochs=3, resume_args="--load").train(2)
    with (trial.dir / "m.csv").open("a") as file:
        file.write("2,1\n")  # a kill made the study forget that the trial had gone on
    assert trial.train(2).column() == {1: 9, 2: 8}
    assert trial.train().column() == {1: 9, 2: 8, 3: 1}


def test_a_trial_is_pruned_while_it_runs(project):
    project.write("t.py", WRITER + "write('m.csv', 'epoch,loss\\n0,5\\n')\ntime.sleep(600)")
    keys = {"minimize": "loss", "trials": 1, "epochs": 3, "scheduler": {"threshold": {"upper": 1}}}
    project.sweep(command="python t.py {dir}", metrics={"file": "m.csv"}, **keys).run()
    assert list(project.results.status) == ["pruned"]


@pytest.mark.parametrize(
    ("table", "keys", "cause"),
    [
        ("fold,loss\n0,3\n1,1\n", {}, "with no epoch"),
        ("fold,step,loss\n0,9,3\n1,9,1\n", {}, "with no epoch"),
        ("fold,loss\n0,3\n1,1\n", {"arguments": "{epochs}", "epochs": 3}, "named no epoch"),
        ("epoch,phase,loss\n0,val,3\n0,train,1\n", {}, "for one epoch"),
        ("epoch,step,loss\n0,1,3\n1,2,1\n", {"arguments": "{epochs}", "epochs": 1}, "more epochs"),
    ],
)
def test_rows_that_may_not_be_epochs_are_refused(table, keys, cause, tmp_path):
    assert cause in writing(tmp_path, [("m.csv", table)], **keys).train().refusal


def test_validating_the_last_model_again_changes_nothing(tmp_path):
    writes = [("m.csv", "epoch,step,loss\n0,1,2\n1,3,3\n2,4,3\n")]
    trial = writing(tmp_path, writes, arguments="{epochs}", epochs=2).train()
    assert (trial.status, trial.column()) == ("complete", {1: 2, 2: 3})


def test_two_files_with_the_objective_are_refused(tmp_path):
    trial = writing(tmp_path, [(f"fold{n}.csv", "epoch,loss\n0,1\n") for n in (0, 1)]).train()
    assert "both in fold0.csv and in fold1.csv" in trial.refusal


def test_a_glob_that_matches_nothing_is_named(tmp_path):
    trial = writing(tmp_path, [("m.csv", "epoch,loss\n0,1\n")], glob="metrics.csv").train()
    assert "No file in the trial's folder matches metrics.csv" in trial.error


def test_a_silent_program_is_offered_its_own_log(tmp_path):
    source = WRITER + "write('run-12/summary.csv', 'epoch,loss\\n0,1\\n')"
    refusal = script_trial(tmp_path, source, "{dir}").train().refusal
    assert offers(refusal) == [{"file": "**/summary.csv"}]


@pytest.mark.parametrize(
    "metrics",
    [{"file": "../m.csv"}, {"file": "{dir}/m.csv"}, {"file": "a**.csv"}, {"path": "m"}, 3],
)
def test_bad_sources_are_refused(metrics):
    with pytest.raises(InputError, match="expected") as raised:
        parse_options(Spec, {"command": "x", "minimize": "loss", "trials": 1, "metrics": metrics})
    assert raised.value.key[0] == "metrics"

"""Event files, read back by TensorBoard's own reader and server."""

import json
import subprocess
import sys
from contextlib import closing
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from made_studies import add_trial, begin, make_study, png
from support import wait_until

from sweep.store.journal import Journal
from sweep.store.paths import StudyPaths
from sweep.views.tensorboard import EventWriter

# With this module present TensorBoard does without TensorFlow, and starts seconds sooner.
WITHOUT_TENSORFLOW = """
import sys, types
sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")
from tensorboard.main import run_main
run_main()
"""


def read(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    # No purging, which would hide an epoch that was written twice.
    return EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()


def scalars(folder, tag="loss"):
    return [(event.step, event.value) for event in read(folder).Scalars(tag)]


def test_each_epoch_once_after_a_crash_a_kill_and_more_epochs(project):
    body = f"""
    assert "tensorflow" not in sys.modules
    if x == 1 and epoch == 4 and once("crashed"):
        os._exit(1)
    if x == 2 and epoch == 4 and once("waiting"):
        time.sleep(600)
    (trial.dir / "pictures").mkdir(exist_ok=True)
    (trial.dir / "pictures" / "weights.png").write_bytes({png()!r})
    metrics["loss"] = x + epoch
    """
    project.counter(body, tensorboard=True, epochs=5, checkpoints={"every": 2})
    process = project.start()
    name = wait_until(lambda: project.events("trial")[2:])[0]["name"]
    folder = project.study / "tensorboard" / name
    wait_until(lambda: folder.exists() and read(folder).Tags()["scalars"] and scalars(folder)[2:])
    process.kill()
    process.wait()
    project.run()
    output = project.run("--epochs", 6, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert " tensorboard.summary\n" in output
    assert " tensorflow\n" not in output

    history = project.history
    for trial in project.results.itertuples():
        folder = project.study / trial.dir.replace("trials/", "tensorboard/")
        assert scalars(folder) == [(epoch, trial.x + epoch) for epoch in range(1, 7)]
        totals = history.total[history.trial == trial.trial]
        assert [value for _, value in scalars(folder, "total")] == pytest.approx(list(totals))
        (image,) = read(folder).Images("weights")
        assert (image.encoded_image_string, image.width, image.height) == (png(), 3, 2)


def test_only_what_changed_is_written(tmp_path):
    def files():
        return {path: path.read_bytes() for path in sorted(tmp_path.rglob("events.*"))}

    journal, paths = Journal(None), StudyPaths(tmp_path)
    begin(journal, epochs=3, params={"x": [0, 1, 2]})
    for x in range(3):
        add_trial(journal, {"x": x}, lambda _, epoch, __: epoch)
    EventWriter(journal.state, paths).finish()
    untouched, extended, taken_back = before = files()
    journal.record({"event": "epoch", "trial": 1, "epoch": 4, "seconds": 1, "metrics": {"loss": 4}})
    journal.record({"event": "epoch", "trial": 2, "epoch": 2, "seconds": 1, "metrics": {"loss": 9}})
    EventWriter(journal.state, paths).finish()
    assert files()[untouched] == before[untouched]
    assert files()[extended].startswith(before[extended])
    assert scalars(extended.parent) == [(1, 1), (2, 2), (3, 3), (4, 4)]
    assert scalars(taken_back.parent) == [(1, 1), (2, 9)]


def test_export_fills_the_hparams_table_of_a_real_server(project):
    params = {"x": [1, 2], "layers": [[8], None], "y": {"choice": [5], "when": {"x": 2}}}
    make_study(project.study, lambda p, epoch, _: p["x"] / epoch, epochs=2, params=params)
    assert "Wrote 4 trials" in project.cli("export", "runs/s", "--tensorboard")
    flags = ["--logdir", "runs/s/tensorboard", "--host", "127.0.0.1", "--port", "0"]
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, *flags, "--load_fast", "false"]
    query = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 9}
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(w for line in server.stderr for w in line.split() if "//127." in w)
            url = f"{address}data/plugin/hparams/session_groups"
            request = Request(url, json.dumps(query).encode(), {"Content-Type": "text/plain"})

            def table():
                with closing(build_opener(ProxyHandler({})).open(request)) as reply:
                    rows = json.load(reply)["sessionGroups"]
                return rows if sum(bool(row["metricValues"]) for row in rows) == 4 else None

            rows = {row["name"]: row for row in wait_until(table)}
        finally:
            server.kill()
    assert rows["0"]["hparams"] == {"x": 1, "layers": "[8]"}
    assert rows["3"]["hparams"] == {"x": 2, "layers": "null", "y": 5}
    (metric,) = rows["0"]["metricValues"]
    assert (metric["name"]["tag"], metric["value"]) == ("loss", 0.5)


def test_a_command_and_turning_it_on_afterwards(project):
    project.write("train.py", "for epoch in 1, 2:\n    print(f'epoch={epoch} loss={1 / epoch}')")
    command = [sys.executable, "train.py", "{x}"]
    project.sweep(command=command, minimize="loss", sampler="grid", params={"x": [1]}).run()
    assert not (project.study / "tensorboard").exists()
    project.sweep(tensorboard=True).run()
    (folder,) = (project.study / "tensorboard").glob("trial*")
    assert scalars(folder) == [(1, 1), (2, 0.5)]


def test_a_run_takes_each_new_name_of_its_trials_folder(tmp_path):
    journal, paths = Journal(None), StudyPaths(tmp_path)
    begin(journal, epochs=2, params={"x": [0]})
    add_trial(journal, {"x": 0}, lambda _, epoch, __: epoch)
    digest = journal.state.trials[0].name.rpartition("_")[2]
    writer = EventWriter(journal.state, paths)
    writer.write_some()
    for name, is_killed in (("y=1", False), ("y=1,z=2", True), ("y=1,z=2,w=3", False)):
        journal.record({"event": "rename", "trial": 0, "name": f"{name}_{digest}"})
        writer = EventWriter(journal.state, paths) if is_killed else writer
        writer.write_some()
        (folder,) = paths.tensorboard.iterdir()
        assert (folder.name, scalars(folder)) == (f"{name}_{digest}", [(1, 1), (2, 2)])

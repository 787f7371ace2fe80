"""The run's display, `status`, `best` and `logs`: in a real terminal, and in a pipe."""

import json
import math
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import unicodedata
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_studies import HOSTILE, add_trial, begin, make_study
from support import Project, require, wait_until

import sweep
from sweep.store.journal import Journal
from sweep.views.overview import Overview, Pace
from sweep.views.text import log_text, one_line, printable

# Trial 2 fails, and trial 3 waits in its second epoch until the test lets it go on.
GATED = r"""
print("epoch", epoch, "\x1b[31mred\x1b[0m \x1b]0;title\x07", flush=True)
if x == 2:
    raise ValueError("[red]no[/red] \x1b[2J")
while x == 3 and epoch == 2 and not (HERE / "go").exists():
    time.sleep(0.02)
"""


class Terminal:
    """A tmux server of the test's own, with one 80 by 24 window for each command."""

    def __init__(self, project):
        require(shutil.which("tmux"), "tmux")
        self._root = project.root

    def start(self, name, *arguments, env=()):
        command = ["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8", *env, sys.executable, "-m", "sweep"]
        script = f"{shlex.join([*command, *arguments])}; echo exit $?; sleep 600"
        self._tmux("new-session", "-d", "-s", name, "-x", "80", "-y", "24", "sh", "-c", script)

    def wait_for(self, name, text):
        wait_until(lambda: text in self.screen(name), 60)
        return self.screen(name)

    def screen(self, name, *flags):
        """With wrapped lines joined, so that one that is too long shows as such."""
        return self._tmux("capture-pane", "-p", "-J", "-S", "-100", *flags, "-t", name)

    def close(self):
        self._tmux("kill-server")

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *arguments]
        return subprocess.check_output(command, cwd=self._root, text=True)


def widest(text):
    return max(len(line.rstrip()) for line in text.splitlines())


def test_a_run_and_its_followers_in_real_terminals(project):
    project.counter(GATED, params={"x": [0, 1, 2, 3]})
    with closing(Terminal(project)) as terminal:
        terminal.start("run", "run", "s.yaml")
        live = terminal.wait_for("run", "3/4 trials, 7/9 epochs")
        assert re.search(r"left\. Best loss 0.33333 \(trial 1\)", live)
        assert re.search(r"worker \d +trial 3 +epoch 1/3 +x=3", live)
        assert re.search(r"worker \d +idle", live)
        assert re.search(r"trial +loss +epoch +status +x\s+1 +0.33333 +3/3 +complete +1", live)
        assert r"Trial 2 failed: ValueError: [red]no[/red] \x1b[2J" in live
        assert "\x1b[32m" in terminal.screen("run", "-e")

        terminal.start("watch", "status", "s.yaml", "--watch", env=["NO_COLOR=1"])
        terminal.start("logs", "logs", "runs/s", "3", "--follow")
        assert re.search(r"running +trial 3", terminal.wait_for("watch", "3/4 trials"))
        assert "\x1b" not in terminal.screen("watch", "-e")
        assert "epoch 3" not in terminal.wait_for("logs", "epoch 2")
        status = json.loads(project.cli("status", "s.yaml", "--json"))
        assert (status["live"], status["running"]) == (True, [{"trial": 3, "epochs": 1}])

        project.write("go", "")
        assert "runs/s: finished" in terminal.wait_for("watch", "exit 0")
        logs = terminal.wait_for("logs", "exit 0")
        assert re.findall(r"epoch (\d) red \\x1b]0;title\\x07", logs) == ["1", "2", "3"]
        ended = terminal.wait_for("run", "exit 0")
    assert "worker" not in ended
    assert "3 complete, 1 failed" in ended
    assert "epochs: 6" in ended
    assert "runs/s/results.parquet" in ended
    assert max(widest(live), widest(ended)) <= 80

    best = project.cli("best", "s.yaml")
    checkpoint = sweep.load(project.study).best.checkpoint
    assert "Trial 1: loss 0.33333 at epoch 3 of 3" in best
    assert "x: 1\n" in best
    assert str(checkpoint.relative_to(project.root)) in best
    code = f"import sweep; {best.splitlines()[-1].strip()}; print(folder)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=project.root, text=True)
    assert Path(loaded.strip()) == checkpoint


def test_a_log_gets_plain_lines_and_a_closed_one_does_not_end_the_run(project):
    process = project.counter(GATED).start(env={"FORCE_COLOR": "1"})
    lines = [process.stdout.readline()]
    while lines[-1] and "3/4 trials" not in lines[-1]:
        lines.append(process.stdout.readline())
    pattern = r"3/4 trials, 7/9 epochs, about .* left, best 0.33333, 1 failed\n"
    assert re.fullmatch(pattern, lines[-1])
    assert "\x1b" not in "".join(lines)
    watcher = project.start("status", "runs/s", "--watch")
    assert watcher.stdout.readline().startswith("Watching")
    watcher.send_signal(signal.SIGINT)
    assert (watcher.communicate(timeout=30)[0].strip(), watcher.returncode) == ("", 130)
    process.stdout.close()
    project.write("go", "")
    assert process.wait(60) == 0
    assert list(project.results.status) == ["complete", "complete", "failed", "complete"]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Too many parameters for a line, hostile text, repeats and two objectives."""

    def metrics(params, _, seed):
        if params["x"] == 3:
            raise ValueError(HOSTILE + "\nsecond line" * 20)
        return {"loss": params["x"] + seed / 10, "size": -params["x"] % 2, "odd": math.inf}

    params = {"x": [0, 1, 2, 3], "text": [HOSTILE, "宽" * 30], "a_long_name_" * 3: [1, 2]}
    params |= {"another_long_name": [0.1, 0.2]}
    with closing(Project(tmp_path_factory.mktemp("wide"))) as project:
        keys = {"maximize": "size", "repeats": 2, "params": params}
        make_study(project.study, metrics, **keys)
        yield project


def test_status_fits_and_keeps_text_as_text(wide):
    status = wide.cli("status", "runs/s")
    assert "64/64 trials" in status
    assert "48 complete, 16 failed" in status
    assert "Pareto front" in status
    assert "<img src=x onerror" in status
    assert " more\n" in status
    assert "\x1b" not in status
    assert widest(status.replace("宽", "xx")) <= 80


def test_json_is_strict_and_exact(wide):
    def refuse(constant):
        raise AssertionError(constant)

    best = json.loads(wide.cli("best", "runs/s", "--json"), parse_constant=refuse)
    assert best["params"]["text"] == HOSTILE
    assert (best["params"]["x"], best["count"], best["checkpoint"]) == (1, 2, None)
    assert {leader["params"]["x"] for leader in best["pareto"]} == {0, 1}
    status = json.loads(wide.cli("status", "runs/s", "--json"), parse_constant=refuse)
    assert (status["trials"], status["counts"]["failed"], status["live"]) == (64, 16, False)
    assert status["best"]["trial"] == best["trial"] == sweep.load(wide.study).best.number


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status", "nowhere"], "There is no study at nowhere"),
        (["my sweep.yaml"], "sweep run 'my sweep.yaml'"),
        (["status", "runs/s", "--watch", "--json"], "Give one of them"),
        (["logs", "runs/s", "64", "--follow"], "There is no trial 64"),
        (["logs", "runs/s", "first"], "a trial's number or best"),
    ],
)
def test_bad_input(wide, arguments, message):
    output = wide.cli(*arguments, expect=2)
    assert message in output
    assert "Traceback" not in output


def test_the_version_and_the_default_trial(wide):
    wide.write("sweep-1.0.dist-info/METADATA", "Version: 1.0")  # in case it is not installed
    assert re.fullmatch(r"sweep \d\S+\n", wide.cli("--version"))
    best = sweep.load(wide.study).best.number
    assert wide.cli("logs", "runs/s") == f"Trial {best} has written nothing.\n"


def test_a_study_with_no_score(project):
    make_study(project.study, None, params={"x": [1, 2]})
    assert "0/2 trials" in project.cli("status", "runs/s")
    assert "has a score yet" in project.cli("best", "runs/s", expect=1)


def test_status_imports_nothing_heavy(wide):
    imports = wide.cli("status", "runs/s", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.search(r"\| +rich\n", imports)
    assert not re.search(r"\| +(tensorflow|tensorboard|optuna|pandas|plotly)\n", imports)


def test_time_left_follows_the_pace_since_the_workers_started(monkeypatch):
    def seconds_left(after, pace):
        monkeypatch.setattr(time, "time", lambda: journal.state.run.time + after)
        return Overview(journal.state, pace).seconds_left

    journal, pace = Journal(None), Pace()
    begin(journal, params={"x": list(range(10))})
    assert seconds_left(50, pace) is None
    add_trial(journal, {"x": 0}, lambda *_: 1)
    assert seconds_left(100, pace) == pytest.approx(900)
    add_trial(journal, {"x": 1}, lambda *_: 1)
    assert seconds_left(110, pace) == pytest.approx(80)
    assert seconds_left(110, None) == pytest.approx(440)


def test_output_that_cannot_hold_a_character_gets_a_question_mark(project):
    narrow = {"PYTHONIOENCODING": "ascii"}
    project.counter(params={"x": [0], "text": ["宽", "é"]}, dir="宽")
    assert "text  ?, ?" in project.cli("check", "s.yaml", env=narrow)
    assert "New study ?" in project.run(env=narrow)
    sweep.load(project.root / "宽")[0].paths.log.write_text("宽", "utf-8")
    assert project.cli("logs", "s.yaml", 0, env=narrow) == "?"


@given(st.text(st.characters(max_codepoint=0x2100) | st.characters(categories=["Cs"])))
def test_no_control_character_gets_through(text):
    for shown in (printable(text), log_text(text), one_line(text)):
        assert not {c for c in shown if unicodedata.category(c) in ("Cc", "Cs")} - {"\n", "\t"}
    assert "\n" not in one_line(text)


def test_ordinary_text_is_unchanged():
    assert printable("é 宽 [b]\\n\ttwo\nlines") == "é 宽 [b]\\n\ttwo\nlines"
    assert log_text("\x1b[1m1/2\x1b[0m\b\b\b\r2/2\r\n") == "1/2\n2/2\n"

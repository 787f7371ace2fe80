"""The report, in a real browser."""

import math
import random
import re
from contextlib import closing

import pytest
from browser import settle, start_chromium
from made_studies import HOSTILE, add_trial, begin, make_study, png
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select
from support import Project, wait_until

import sweep
from sweep.store.journal import Journal
from sweep.views.report import write_report

SPACE = {
    "lr": {"float": [1e-4, 1], "log": True},
    "opt": ["sgd", HOSTILE],
    "momentum": {"float": [0, 0.9], "when": {"opt": "sgd"}},
    "layers": [[64], [64, 32]],
}


def loss(params, epoch, _):
    if params["lr"] < 2e-4:
        raise ValueError(f"postgres://me:hunter2@db/x {HOSTILE}")
    value = math.nan if params["lr"] > 0.1 else (math.log10(params["lr"]) + 2) ** 2 + 1 / epoch
    return {"loss": value, HOSTILE: epoch}


class Page:
    def __init__(self):
        self.browser = start_chromium()

    def open(self, study):
        write_report(study, study.paths.report)
        self.browser.get(study.paths.report.as_uri())
        settle(self.browser)

    def run(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")

    def column(self, name):
        return self.texts(f"#table td:nth-child({self.texts('#table th').index(name) + 1})")

    def charts(self):
        """Those that have something drawn in them."""
        drawn = "chart => chart.querySelector('.trace path')"
        charts = f"[...document.querySelectorAll('.chart')].filter({drawn})"
        return set(self.run(f"{charts}.map(chart => chart.id)"))

    def filter(self, text):
        self.find("#filter").clear()
        self.find("#filter").send_keys(text)
        settle(self.browser)

    def close(self):
        self.browser.quit()


@pytest.fixture(scope="module")
def page():
    with closing(Page()) as page:
        yield page


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("report"), loss, trials=60, epochs=4, params=SPACE)
    study.best.paths.pictures.mkdir(parents=True)
    (study.best.paths.pictures / "<b>weights.png").write_bytes(png())
    (study.best.paths.pictures / "torn.png").write_bytes(b"\x89P")
    failed = next(trial for trial in study if trial.status == "failed")
    failed.dir.mkdir(parents=True)
    failed.paths.log.write_bytes(b"the log \xff" + HOSTILE.encode())
    return study


def test_every_part_is_there_and_text_stays_text(page, study):
    page.open(study)
    slices = {f"slice-{index}" for index in range(4)}
    assert page.charts() == {"progress", "curves", "parallel", "importance", *slices}
    assert f"{study.best.score:.5g}" in page.find("#summary").text
    assert "diverged. Leave that region out" in page.find("#advice").text
    assert page.run("[0, 2].map(i => byId(`slice-${i}`).layout.xaxis.type)") == ["log", "linear"]
    name, share = page.run("data.importance[0]")
    assert (name, share > 0.7) == ("lr", True)
    assert page.run("[...document.images].map(i => [i.alt, i.naturalWidth])") == [["<b>weights", 3]]

    shown = HOSTILE.replace("\x1b", r"\x1b").replace("\x07", r"\x07")
    assert shown in page.column("opt")
    assert shown in page.texts("#failures summary")[0]
    assert "the log" in page.texts("#failures pre")[0]
    assert any(text.startswith("<img src=x") for text in page.texts("#slice-1 .xtick"))
    assert "hunter2" not in study.paths.report.read_text()
    assert page.run("window.hit") is None
    assert page.run("performance.getEntriesByType('resource').length") == 0


def test_sorting_filtering_and_marking(page, study):
    page.open(study)
    results = study.results
    assert page.column("trial") == list(map(str, results.nsmallest(20, "score").trial))
    for expected in (results.nsmallest(20, "lr"), results.nlargest(20, "lr")):
        page.browser.find_element("xpath", "//th/button[.='lr']").click()
        assert page.column("trial") == list(map(str, expected.trial))
    page.find("#next").click()
    assert page.column("trial")[0] == str(results.nlargest(21, "lr").trial.iloc[-1])

    page.filter("lr < 1e-2 opt=sgd complete")
    wanted = set(results.query("lr < 1e-2 and opt == 'sgd' and status == 'complete'").trial)
    assert set(map(int, page.column("trial"))) == wanted
    assert set(page.run("byId('progress').data.flatMap(t => t.customdata ?? [])")) == wanted

    page.find("#table tbody tr").click()
    Select(page.find("#progress-axis")).select_by_value("time")
    settle(page.browser)
    assert page.run("byId('curves').data.at(-1).name") == page.column("trial")[0]
    assert page.run("byId('progress').layout.xaxis.title.text") == "seconds of running"

    page.filter("nothing-has-this")
    assert page.column("trial") == []


def test_dragging_along_an_axis_filters(page, study):
    page.open(study)
    area = page.find("#parallel .nsewdrag")
    page.run("byId('parallel').scrollIntoView({block: 'center'})")
    drag = ActionChains(page.browser).move_to_element_with_offset(
        area, round(-0.43 * area.size["width"]), -50
    )
    drag.click_and_hold().move_by_offset(0, 30).move_by_offset(0, 30).release().perform()
    settle(page.browser)
    text = page.find("#filter").get_property("value")
    low, high = map(float, re.fullmatch(r"lr>=(\S+) lr<=(\S+)", text).groups())
    assert len(page.column("lr")) == min(study.results.lr.between(low, high).sum(), 20) > 0


def test_no_trial_one_trial_and_only_failures(page, tmp_path):
    def failing(*_):
        raise ValueError("no")

    for name, trainer in {"empty": None, "failed": failing}.items():
        page.open(make_study(tmp_path / name, trainer, trials=2, params=SPACE))
        assert "No trial has a score yet" in page.find("#summary").text
        assert page.texts(".chart") == []
    page.open(make_study(tmp_path / "one", lambda *_: 0.5, trials=1, params=SPACE))
    assert page.charts() >= {"progress", "parallel", "slice-0"}
    assert page.column("loss") == ["0.5"]


def test_ten_thousand_trials_are_all_in_the_table_and_thinned_in_charts(page, tmp_path):
    study = make_study(tmp_path, loss, trials=10_000, epochs=2, params=SPACE)
    page.open(study)
    assert page.column("trial")[0] == str(study.best.number)
    assert "of 10,000" in page.find("#table-note").text
    assert page.run("document.querySelectorAll('*').length") < 15_000
    assert study.paths.report.stat().st_size < 8e6


def test_a_wide_space_draws_its_charts_as_they_come_near(page, tmp_path):
    params = {f"x{index}": {"float": [0, 1]} for index in range(24)}
    page.open(make_study(tmp_path, lambda params, *_: params["x0"], trials=5, params=params))
    assert "slice-0" in page.charts() and "slice-23" not in page.charts()
    assert page.find("#parallel").size["width"] >= 80 * 25
    page.run("byId('slice-23').scrollIntoView()")
    wait_until(lambda: "slice-23" in page.charts(), 30)


def test_pareto_front(page, tmp_path):
    rng = random.Random(0)

    def metrics(params, *_):
        return {"loss": params["x"] + rng.random(), "size": rng.random() - params["x"]}

    keys = {"minimize": ["loss", "size"], "trials": 30, "params": {"x": {"float": [0, 1]}}}
    study = make_study(tmp_path, metrics, **keys)
    page.open(study)
    drawn = page.run("byId('pareto').data[2].customdata")
    assert sorted(drawn) == list(study.results.query("pareto").trial)


@pytest.mark.parametrize(("scheduler", "chart"), [("asha", "rungs"), ("pbt", "lineage")])
def test_schedulers(page, tmp_path, scheduler, chart):
    with closing(Project(tmp_path)) as project:
        keys = {"sampler": "random", "trials": 9, "params": {"x": {"float": [0, 3]}}}
        project.counter(scheduler=scheduler, epochs=9, **keys).run()
    study = sweep.load(project.study)
    page.open(study)
    assert chart in page.charts()
    assert "sweep run s.yaml" in page.find("#runs").text
    if scheduler == "asha":
        reached = [(study.results.epochs >= epoch).sum() for epoch in (1, 3, 9)]
        assert page.run("data.rungs.map(rung => rung.reached)") == reached
    else:
        assert page.texts("#schedule td:nth-child(2)") == list(map(str, study.lineage().trial))


def test_a_lineage_whose_parent_has_started_again(page, tmp_path):
    with closing(Journal(tmp_path / "journal.jsonl")) as journal:
        begin(journal, trials=2, epochs=3, scheduler="pbt", params={"x": {"float": [0, 1]}})
        add_trial(journal, {"x": 0.1}, lambda *_: 1)
        birth = {"parent": 0, "parent_epoch": 1}
        journal.record(
            {"event": "trial", "trial": 1, "name": "t1", "params": {"x": 0.2}, "seed": 0, **birth}
        )
        for epoch in (2, 3):
            journal.record(
                {
                    "event": "epoch",
                    "trial": 1,
                    "epoch": epoch,
                    "seconds": 1,
                    "metrics": {"loss": 0.5},
                }
            )
        journal.record({"event": "reopen", "trial": 0, "restart": True})
        journal.flush()
    page.open(sweep.load(tmp_path))
    assert "lineage" in page.charts()


def test_the_command(project):
    make_study(project.study, loss, trials=3, params=SPACE)
    journal = (project.study / "journal.jsonl").read_bytes()
    assert project.cli("report", "runs/s") == "Wrote runs/s/report.html\n"
    assert (project.study / "report.html").read_text().startswith("<!doctype html>")
    assert "must end in .html" in project.cli(
        "report", "runs/s", "-o", "runs/s/journal.jsonl", expect=2
    )
    assert (project.study / "journal.jsonl").read_bytes() == journal

"""The report, in a real browser."""

import json
import math
import random
import re
from contextlib import closing
from operator import ge, le
from pathlib import Path

import pandas as pd
import pytest
from browser import Page
from made_studies import HOSTILE, add_trial, begin, make_study, png
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from support import Project, wait_until

import sweep
from sweep.store.journal import Journal
from sweep.views.report.curves import partner
from sweep.views.text import number

SPACE = {
    "lr": {"float": [1e-4, 1], "log": True},
    "opt": ["sgd", HOSTILE],
    "momentum": {"float": [0, 0.9], "when": {"opt": "sgd"}},
    "layers": [[64], [64, 32]],
    "twice": {"expr": "2 * lr"},
    "batch": 64,
    "data": "mnist",
}


def loss(params, epoch, _):
    if params["lr"] < 2e-4:
        raise ValueError(f"postgres://me:hunter2@db/x {HOSTILE}")
    value = math.nan if params["lr"] > 0.1 else (math.log10(params["lr"]) + 2) ** 2 + 1 / epoch
    return {"loss": value, "val_loss": value + 0.1, HOSTILE: epoch}


@pytest.fixture(scope="module")
def page():
    with closing(Page()) as page:
        yield page


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "two  spaces"
    study = make_study(folder, loss, trials=60, epochs=4, params=SPACE)
    study.best.paths.pictures.mkdir(parents=True)
    (study.best.paths.pictures / "<b>weights.png").write_bytes(png())
    (study.best.paths.pictures / "torn.png").write_bytes(b"\x89P")
    failed = next(trial for trial in study if trial.status == "failed")
    failed.dir.mkdir(parents=True)
    failed.paths.log.write_bytes(b"the log \xff" + HOSTILE.encode())
    return study


def test_every_part_is_there_and_text_stays_text(page, study):
    page.open(study, height=2000)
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
    assert any(text.startswith("<img") for text in page.texts("#slice-1 .xtick"))
    assert "hunter2" not in study.paths.report.read_text()
    assert page.run("window.hit") is None
    assert page.run("performance.getEntriesByType('resource').length") == 0


def test_sorting_filtering_and_marking(page, study):
    page.open(study)
    results = study.results
    assert page.column("trial") == list(map(str, results.nsmallest(20, "score").trial))
    for expected in (results.nsmallest(20, "lr"), results.nlargest(20, "lr")):
        page.show("sort-0")
        page.browser.find_element("xpath", "//th/button[.='lr']").click()
        assert page.column("trial") == list(map(str, expected.trial))
    page.click("next")
    assert page.column("trial")[0] == str(results.nlargest(21, "lr").trial.iloc[-1])

    page.filter("lr < 1e-2 opt=sgd complete")
    page.show("progress")
    wanted = set(results.query("lr < 1e-2 and opt == 'sgd' and status == 'complete'").trial)
    assert set(map(int, page.column("trial"))) == wanted
    assert set(page.run("byId('progress').data.flatMap(t => t.customdata ?? [])")) == wanted

    Select(page.find("#progress-axis")).select_by_value("time")
    page.settle()
    page.show("table")
    page.find("#table tbody tr").click()
    page.show("curves")
    assert page.run("byId('curves').data.at(-1).name") == page.column("trial")[0]
    page.show("progress")
    assert page.run("byId('progress').layout.xaxis.title.text") == "seconds of running"

    page.filter("nothing-has-this")
    page.settle()
    assert "No trial has the text" in page.find("#filter-note").text
    assert page.column("trial") == []


def test_the_best_values_and_folder_are_copied_exactly(page, study):
    page.open(study)
    pasted = {}
    for part in ("values", "folder"):
        page.find(f"[data-copy=best-{part}]").send_keys(Keys.ENTER)
        page.run("document.body.append(element('textarea', {id: 'pad'})), byId('pad').focus()")
        page.press("v", control=True)
        pasted[part] = wait_until(lambda: page.find("#pad").get_property("value"))
        page.run("byId('pad').remove()")
    lines = (line.split(": ", 1) for line in pasted["values"].splitlines())
    assert {name: json.loads(value) for name, value in lines} == study.best.params
    assert "batch" in study.best.params
    assert Path(pasted["folder"].strip()).absolute() == study.best.dir


def test_what_the_filter_keeps(page, study):
    page.open(study)
    results = study.results.assign(deep=[len(t.params["layers"]) > 1 for t in study])
    lr = study.best.params["lr"]
    for text, query in {
        "score<1 and lr > 1e-3": "score < 1 and lr > 1e-3",
        f"lr={lr}": f"lr == {lr}",
        "batch=64 data=mnist twice>=0": "trial >= 0",
        "batch>64": "trial < 0",
        "status=failed,diverged": "status != 'complete'",
        "trial in [1, 2, 30]": "trial in [1, 2, 30]",
        "trial not in (1,2) trial=0..4": "trial in [0, 3, 4]",
        "layers=64x32": "deep",
        "layers=[64, 32]": "deep",
        "layers=[64]": "not deep",
        "layers=[64],[64,32]": "trial >= 0",
        "momentum=inactive": "opt != 'sgd'",
        "momentum!=inactive": "opt == 'sgd'",
        "opt!=sgd": "opt != 'sgd'",
        "VALUEERROR": "status == 'failed'",
        "lr<": "trial >= 0",
        "trial=5..3 seed=0": "3 <= trial <= 5",
    }.items():
        assert page.filter(text) == set(results.query(query).trial), text
        assert page.find("#filter-note").text == "", text

    sgd = set(results.query("opt == 'sgd'").trial)
    for text, explanation in {
        "lrr<1": "There is no column lrr. Did you mean lr?",
        "lr<small": "small is not a number",
        "lr=small": "lr is a number",
        "lr=>1": "in place of =>",
        "status>3": "status is text",
        "lr~1": "Compare a column",
        "or": "name=a,b",
        "opt=sgd,adam": "opt is never adam",
        '"<b>"<1': "There is no column <b>",
    }.items():
        assert page.filter(f"opt=sgd {text}") == sgd, text
        assert explanation in page.find("#filter-note").text
    page.settle()


def test_the_filter_takes_the_headline_s_numbers_and_points_out_namesakes(page, tmp_path):
    def metrics(params, *_):
        return {"loss": params["seed"], "size": 500.001 * params["width"]}

    page.open(make_study(tmp_path, metrics, params={"seed": [1, 2], "width": [128, 256]}))
    assert "size 64,000" in page.find("#summary").text
    for text, kept in {
        "size=64,000": {0, 2},
        "size>64,000": {1, 3},
        "width=128,256": {0, 1, 2, 3},
        "param_seed=2": {2, 3},
    }.items():
        assert page.filter(text) == kept, text
        assert page.find("#filter-note").text == ""
    assert page.filter("seed=2") == set()
    assert "there is param_seed" in page.find("#filter-note").text


def test_the_scroll_bar_leaves_the_width_alone(page, study):
    page.open(study, height=9000)
    width = page.run("document.body.clientWidth")
    page.run("void (document.body.style.height = '10000px')")
    longer = page.run("document.body.clientWidth")
    page.run("void (document.body.style.height = '')")
    assert longer == width


def test_dragging_along_an_axis_filters(page, study):
    page.open(study)
    results = study.results

    def drag(rail, start, end):
        page.drag("parallel", (rail, start), (rail, end))
        assert page.find("#filter-note").text == ""
        return page.find("#filter").get_property("value"), set(page.run("view.trials"))

    high = 0
    for stretch in ((0.1, 0.4), (0.9, 0.6)):  # the second replaces the first
        text, kept = drag(0, *stretch)
        before, (low, high) = high, map(float, re.fullmatch(r"lr>=(\S+) lr<=(\S+)", text).groups())
        assert low > before
        assert kept == set(results.trial[results.lr.between(low, high)]) != set()

    page.filter("status=complete")
    complete = results.query("status == 'complete'")
    inactive = set(complete.query("opt != 'sgd'").trial)
    assert drag(2, -0.2, -0.05) == ("status=complete momentum=inactive", inactive)
    text, kept = drag(2, 0.5, -0.2)
    high = float(re.fullmatch(r"status=complete momentum=\S+\.\.(\S+),inactive", text)[1])
    assert kept == inactive | set(complete.query(f"momentum <= {high}").trial) != inactive
    assert drag(1, 0.6, 0.9)[1] == inactive  # the choice that is full of quotes and signs

    page.open(study, width=520)  # where the axes lie level
    page.drag("parallel", (-0.3, 2), (-0.15, 2))
    assert page.find("#filter").get_property("value") == "momentum=inactive"


def lines(page):
    """The coloured curves, by their trial and whether they are dashed."""
    traces = page.run("byId('curves').data.filter(t => t.name).map(t => [t.name, t.line, t.y])")
    return {(int(n), line["dash"] != "solid"): (line["color"], y[:-1]) for n, line, y in traces}


def test_chosen_trials_are_compared_under_a_zoom_that_stays_and_kept_in_the_url(page, study):
    page.open(study)
    page.drag("curves", (1.5, 2), (3.5, 1))
    zoom = "[byId('curves').layout.xaxis.range, byId('curves').layout.yaxis.range]"
    zoomed = page.run(zoom)
    assert zoomed[0] == pytest.approx([1.5, 3.5], abs=0.05)

    first, second = [trial for trial in study.top(20) if trial.params["opt"] == "sgd"][1:3]
    for trial in (first, second):
        page.click(f"choose-{trial.number}")
    page.filter("opt!=sgd")  # which hides their rows
    page.show("curves")
    assert page.run(zoom) == zoomed
    drawn = lines(page)
    assert len(drawn) == 4 and len({colour for colour, _ in drawn.values()}) == 2
    for trial in (first, second):
        assert drawn[trial.number, False][1] == pytest.approx(list(trial.history.loss))
        assert drawn[trial.number, True][1] == pytest.approx(list(trial.history.val_loss))
    differing = {name for name, value in first.params.items() if second.params[name] != value}
    assert set(page.texts("#differences .differs th")) == differing
    assert "opt sgd" in page.find("#comparison-note").text

    page.double_click(*page.spot("curves", 2, 1.5))
    assert page.run(zoom)[0][0] < 1 and lines(page) == drawn
    Select(page.find("#curves-beside")).select_by_index(0)
    page.find("a[href='#failures']").click()
    page.settle()
    page.reload()
    page.show("curves")
    assert page.find("#filter").get_property("value") == "opt!=sgd"
    assert lines(page) == {key: line for key, line in drawn.items() if not key[1]}


@pytest.mark.parametrize(
    "names",
    [
        ["val_loss", "loss", "val_accuracy", "test_loss"],
        ["eval/loss", "train/loss"],
        ["valid_0-l2", "training-l2", "training-l1"],
        ["val_loss", "train_loss_epoch", "train_loss_step"],
        ["accuracy", "val_accuracy", "val_top5_accuracy"],
    ],
)
def test_a_metric_is_drawn_beside_its_partner(names):
    assert partner(names[0], names[::-1]) == names[1]
    assert partner("latency", names) is None


def test_the_keyboard_does_it_all_and_typing_does_not_scroll(page, study):
    page.open(study)
    page.show("parallel")
    top = page.run("scrollY")
    for keys in ("/l", "r<1e-3 opt=sgd what>"):
        page.press(keys)
        page.settle()
        assert page.run("scrollY") == top
    assert page.find("#filter").get_property("value") == "lr<1e-3 opt=sgd what>"

    page.press(Keys.ESCAPE, Keys.TAB, Keys.ENTER)  # clears the filter, and follows the first link
    focused = "document.activeElement.id"
    for _ in range(10):
        page.press(Keys.TAB)
        if page.run(focused) == "sort-0":
            break
    page.press(Keys.ENTER, Keys.ENTER)
    assert page.column("trial")[0] == "59"
    while page.run(focused).startswith("sort"):
        page.press(Keys.TAB)
    page.press(Keys.SPACE, Keys.DOWN, Keys.DOWN, Keys.ENTER)
    assert page.texts("#differences [scope=col] span") == ["● Trial 59", "● Trial 57"]
    assert page.run(focused) == "choose-57"


def test_a_swipe_scrolls_and_a_tap_chooses(page, study):
    page.open(study, 390, 800, touch=True)
    page.show("progress")
    page.touch(*page.spot("progress", study.best.number, study.best.score))
    wait_until(lambda: page.run("[...view.chosen.keys()]") == [study.best.number])
    for chart in ("curves", "parallel"):
        page.show(chart)
        before, axes = page.run("scrollY"), f"byId('{chart}').layout.yaxis.range"
        whole = page.run(axes)
        page.touch(200, 450, up=120)
        wait_until(lambda before=before: page.run("scrollY") > before + 60)
        assert (page.run(axes), page.find("#filter").get_property("value")) == (whole, "")


def test_the_filter_and_the_headline_agree_with_the_digits_shown(page, tmp_path):
    scores = [293 / 300, 1 / 3, 33 / 64, 35 / 64, 0.97666499, 123456.5, 1e-5 / 3, -2 / 3, 1e308]
    params = {"i": list(range(len(scores)))}
    page.open(make_study(tmp_path, lambda p, *_: scores[p["i"]], params=params), height=400)
    shown = dict(zip(map(int, page.column("trial")), page.column("loss"), strict=True))
    for trial, text in shown.items():
        assert float(text) == float(number(scores[trial]).replace(",", ""))
        for sign, holds in {">=": ge, "<=": le}.items():
            wanted = {each for each in shown if holds(float(shown[each]), float(text))}
            assert page.filter(f"loss{sign}{text}") == wanted


def by_trial(page, name):
    """The cells of a column of the table, in the order of the trials' numbers."""
    return [
        cell
        for _, cell in sorted(zip(map(int, page.column("trial")), page.column(name), strict=True))
    ]


def test_numbers_that_rounding_would_change(page, tmp_path):
    columns = {
        "ema": [0.9, 0.99995, 0.99999],
        "flops": [1.5e21, 2e17, 3e19],
        "depth": [10, None, 3],
        "clip": [math.inf, 0.99999, 2],
        "betas": [[0.9, 0.99999], [0.9, 0.5], [0.9, 0.5]],
        "code": [1, "1", "1"],
        "key": [1234567891, 1234567892, 5],
        "close": [0.99991234567891, 0.99997654321987, 0.99999876543219],
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    space = {name: list({repr(v): v for v in each}.values()) for name, each in columns.items()}
    space |= {"flops": {"float": [1e17, 1e22], "log": True}, "close": {"float": [0.9999, 1]}}
    with closing(Journal(tmp_path / "journal.jsonl")) as journal:
        begin(journal, trials=3, epochs=2, params=space)
        for row, norm in zip(rows, (1.5, math.inf, 1e60), strict=True):
            add_trial(
                journal,
                row,
                lambda _, epoch, __, norm=norm: {
                    "loss": 1e-60 / epoch,
                    "weights": 124_439_808,
                    "norm": norm,
                },
            )
        journal.flush()
    page.open(sweep.load(tmp_path))
    for name, cells in {
        "ema": ["0.9", "0.99995", "0.99999"],
        "clip": ["inf", "0.99999", "2"],
        "betas": ["[0.9,0.99999]", "0.9x0.5", "0.9x0.5"],
        "key": ["1234567891", "1234567892", "5"],
        "close": ["0.99991235", "0.99997654", "0.99999877"],
        "weights": ["124439808"] * 3,
        "norm": ["1.5", "inf", "1e+60"],
    }.items():
        assert by_trial(page, name) == cells
    for text, kept in {
        "ema<1 close<1 weights=124439808": {0, 1, 2},
        "ema>0.99995": {2},
        "clip>1": {0, 2},
        "norm>2": {1, 2},
        "norm=inf": {1},
        "code=1": {0},
        'code="1"': {1, 2},
    }.items():
        assert page.filter(text) == kept, text
    for name, trials in {"depth": "201", "clip": "120", "norm": "021", "flops": "120"}.items():
        page.go(f"up={name}")
        assert page.column("trial") == list(trials), name
    page.show("curves")
    assert lines(page)[0, False][1] == [1e-60, 5e-61]
    page.drag("parallel", (0, 0.5), (0, 1.1))
    assert set(page.run("view.trials")) == {1, 2}
    page.show("slice-1")
    assert page.run("byId('slice-1').layout.xaxis.type") == "log"


def test_narrow_screens_short_log_ranges_and_dark_mode(page, tmp_path):
    params = {
        "model.encoder.attention.initial_scale_of_weights": {
            "float": [0.0012, 0.0017],
            "log": True,
        },
        "steps": {"int": [100_000, 900_000], "log": True},
        "kind": ["two words", HOSTILE, "a,b", "", None],
        "layers": [[64], [1024, 1024, 512, 256, 128, 64]],
        "path": "/data/" + "x" * 90,
    }
    rng = random.Random(0)
    study = make_study(
        tmp_path, lambda *_: 1000 + rng.random() / 1e3, trials=20, epochs=3, params=params
    )
    page.open(study, 900, 200)
    page.go("trials=0,1,2,3,4")
    for width in (900, 390):
        page.resize(width, 3500, mobile=True)
        page.settle()
        assert len(page.charts()) == 8
        assert page.flaws() == []
        for chart, (low, high) in {"slice-0": (0.0011, 0.0018), "slice-1": (9e4, 1e6)}.items():
            ticks = list(map(float, page.texts(f"#{chart} .xtick")))
            assert len(set(ticks)) == len(ticks) > 1 and low < ticks[0] < ticks[-1] < high
        shown = [cell.text for cell in page.browser.find_elements("css selector", "#table th")]
        assert shown[:4] == ["trial", "status", "epochs", "loss"]
    assert "Rough: with only 20 configurations" in page.find("#importance-note").text

    def brightness():
        paints = ("document.body", "byId('slice-0').querySelector('svg')")
        colours = (page.run(f"getComputedStyle({each}).backgroundColor") for each in paints)
        return [int(re.search(r"\d+", colour)[0]) for colour in colours]

    assert min(brightness()) > 200
    page.prefer("dark")
    wait_until(lambda: max(brightness()) < 50)


def assert_charts_show_the_headline(page, study, score):
    assert page.find(".best .figure").text == number(score)
    page.show("progress")
    line, *_, star = page.run("byId('progress').data.map(t => [t.x, t.y])")
    assert star == [[study.best.number], [score]]
    assert line[1][-1] == score
    assert f"the best, trial {study.best.number}" in page.find("#progress-note").text


def test_repeats_are_drawn_at_their_means_and_what_cannot_win_is_grey(page, tmp_path):
    def metrics(params, _, seed):
        losses = [(0.1, 0.9), (0.4, 0.3), (0.0, 0.0), (0.05, math.nan)][params["x"]]
        return {"loss": losses[seed], "size": 9 if params["x"] == 2 else 1}

    study = make_study(
        tmp_path, metrics, repeats=2, require=["size < 5"], params={"x": [0, 1, 2, 3]}
    )
    page.open(study)
    assert_charts_show_the_headline(page, study, 0.35)
    assert page.run("byId('progress').data.slice(2, 4).map(t => t.y)") == [[0], [0.35, 0.5]]
    assert "breaks require" in page.find("#progress-note").text
    assert page.filter("mean<0.4 feasible=true") == {2, 3}
    assert page.filter("feasible=false") == set(study.results.query("not feasible").trial)


def test_the_columns_are_those_of_the_results(page, study):
    page.open(study)
    columns = dict(page.run("data.columns.map((column) => [column.name, column.values])"))
    results = study.results.assign(loss=study.results.score)  # none, if the trial was lost
    for name, values in results.drop(columns=["score", HOSTILE]).select_dtypes("number").items():
        assert columns[name] == [None if pd.isna(value) else value for value in values], name


def test_no_trial_one_trial_and_only_failures(page, tmp_path):
    def failing(*_):
        raise ValueError("no")

    for name, trainer in {"empty": None, "failed": failing}.items():
        page.open(make_study(tmp_path / name, trainer, trials=2, params=SPACE))
        assert "No trial has a score yet" in page.find("#summary").text
        assert page.texts(".chart") == []
    page.open(make_study(tmp_path / "one", lambda *_: 0.5, trials=1, params=SPACE))
    page.show("parallel")
    assert page.charts() >= {"progress", "parallel", "slice-0"}
    assert page.column("loss") == ["0.5"]


def test_ten_thousand_trials_are_all_in_the_table_and_thinned_in_charts(page, tmp_path):
    study = make_study(tmp_path, loss, trials=10_000, epochs=2, params=SPACE)
    page.open(study)
    assert page.column("trial")[0] == str(study.best.number)
    assert "of 10,000" in page.find("#table-note").text
    assert page.run("document.querySelectorAll('*').length") < 15_000
    assert study.paths.report.stat().st_size < 8e6
    page.filter("trial=9876")
    page.click("choose-9876")
    page.show("curves")
    assert lines(page)[9876, False][1] == pytest.approx(list(study[9876].history.loss.dropna()))


def test_a_wide_space_draws_its_charts_as_they_come_near(page, tmp_path):
    params = {f"x{index}": {"float": [0, 1]} for index in range(24)}
    page.open(
        make_study(tmp_path, lambda params, *_: params["x0"], trials=5, params=params), height=400
    )
    page.show("slice-0")
    assert "slice-0" in page.charts() and "slice-23" not in page.charts()
    assert page.flaws() == []
    page.run("byId('slice-23').scrollIntoView()")
    wait_until(lambda: "slice-23" in page.charts())


def test_pareto_front(page, tmp_path):
    rng = random.Random(0)

    def metrics(params, *_):
        return {"loss": params["x"] + rng.random(), "size": rng.random() - params["x"]}

    keys = {"minimize": ["loss", "size"], "trials": 30, "params": {"x": {"float": [0, 1]}}}
    study = make_study(tmp_path, metrics, **keys)
    page.open(study)
    drawn = page.run("byId('pareto').data[2].customdata")
    assert sorted(drawn) == list(study.results.query("pareto").trial)
    assert page.filter("pareto=true") == set(drawn)


@pytest.mark.parametrize(("scheduler", "chart"), [("asha", "rungs"), ("pbt", "lineage")])
def test_schedulers(page, tmp_path, scheduler, chart):
    with closing(Project(tmp_path)) as project:
        keys = {"sampler": "random", "trials": 9, "params": {"x": {"float": [0, 3]}}}
        project.counter(scheduler=scheduler, epochs=9, **keys).run()
    study = sweep.load(project.study)
    page.open(study)
    page.show(chart)
    assert chart in page.charts()
    assert_charts_show_the_headline(page, study, study.best.score)
    assert "sweep run s.yaml" in page.find("#runs").text
    if scheduler == "asha":
        reached = [(study.results.epochs >= epoch).sum() for epoch in (1, 3, 9)]
        assert page.run("data.rungs.map(rung => rung.reached)") == reached
        assert page.column("epochs") == [str(study[int(t)].epochs) for t in page.column("trial")]
    else:
        assert page.texts("#schedule td:nth-child(2)") == list(map(str, study.lineage().trial))
        page.show("curves")
        assert page.run("byId('curves').data.at(-1).x") == [*range(1, 10), None]


def test_the_page_follows_a_confirmation(page, project):
    project.write(
        "lucky.py",
        "def train(trial):\n    return trial.params['x'] * (1 if trial.seed else -1)\n",
    )
    keys = {"function": "lucky.py:train", "minimize": "loss", "params": {"x": [1, 2]}}
    project.write("s.yaml", json.dumps({**keys, "sampler": "grid"}))
    project.cli("run", "s.yaml")
    project.cli("confirm", "s.yaml", "--seeds", "2")
    page.open(study := sweep.load(project.study))
    assert_charts_show_the_headline(page, study, -1)  # the search had found -2
    assert page.column("confirmed")[:2] == ["1", "2"]
    assert "The winner changed: trial 0" in page.find("#confirmation").text
    assert "ranked after the rest: a rerun" in page.find("#progress-note").text


def test_a_confirmation_fits_a_phone_and_a_rerun_stands_for_a_leader(page, project):
    project.write(
        "tiny.py",
        """
        def train(trial):
            for epoch in trial.epochs():
                loss = -(trial.params["x"] * epoch + trial.seed % 2) / 7e5
                trial.report({"loss": loss}, save=lambda folder: (folder / "model").touch())
        """,
    )
    keys = {"function": "tiny.py:train", "minimize": "loss", "params": {"x": [3, 2, 1]}}
    keys |= {"sampler": "grid", "scheduler": "asha", "epochs": 3, "workers": 1}
    project.write("s.yaml", json.dumps(keys))
    project.cli("run", "s.yaml")
    project.cli("confirm", "s.yaml", "--seeds", "2")
    page.open(study := sweep.load(project.study), width=390)
    assert page.flaws() == []
    assert (
        number(study.confirmation.ranking[0].mean) in page.find("#confirmation td + td + td").text
    )
    assert page.run("leaders.slice(0, 3)") == [trial.number for trial in study.top(3)]
    page.show("progress")
    assert "its reruns stand for it" in page.find("#progress-note").text


def test_the_lineage_has_the_curve_of_a_rerun_that_is_the_best(page, project):
    project.write(
        "turn.py",
        """
        def train(trial):
            for epoch in trial.epochs():
                loss = (1 - trial.params["x"] if trial.seed else trial.params["x"]) + 1 / epoch
                trial.report({"loss": loss}, save=lambda folder: (folder / "model").touch())
        """,
    )
    keys = {"function": "turn.py:train", "minimize": "loss", "params": {"x": {"float": [0, 1]}}}
    keys |= {"trials": 4, "scheduler": "pbt", "epochs": 4, "workers": 1}
    project.write("s.yaml", json.dumps(keys))
    project.cli("run", "s.yaml")
    project.cli("clean", "runs/s", "--keep", "1", "--yes")
    project.cli("confirm", "s.yaml", "--seeds", "2")
    page.open(study := sweep.load(project.study))
    assert_charts_show_the_headline(page, study, study.best.score)
    winner = study.confirmation.ranking[0].trial
    assert f"lists these values under trial {winner}." in page.find("#summary").text
    page.show("lineage")
    assert page.run("byId('lineage').data.at(-2).y") == [*study.best.history.loss, None]
    assert f"trial {study.best.number}, which reran them" in page.find("#lineage-note").text


def test_a_leader_that_diverged_on_new_seeds_is_grey_and_reruns_have_their_mean(page, project):
    project.write(
        "lucky.py",
        """
        def train(trial):
            x, is_new = trial.params["x"], trial.seed > 1
            trial.set_user_attr("solver", f"s{x}")
            trial.set_user_attr("api_key", "hunter2")
            trial.set_user_attr("storage_key", "hunter2")
            trial.set_user_attr("store", {"password": "hunter2", "url": "s3://me:hunter2@b"})
            trial.report({"loss": 9})
            trial.report({"loss": 8})
            return float("nan") if is_new and x == 1 else x + trial.seed % 2 + is_new
        """,
    )
    keys = {"function": "lucky.py:train", "minimize": "loss", "params": {"x": [1, 2]}}
    project.write("s.yaml", json.dumps({**keys, "sampler": "grid", "repeats": 2, "workers": 1}))
    project.cli("run", "s.yaml")
    project.cli("confirm", "s.yaml", "--seeds", "2")
    page.open(study := sweep.load(project.study))
    assert_charts_show_the_headline(page, study, 2.5)
    line, _, grey, *_ = page.run("byId('progress').data.map(t => t.y)")
    assert (set(line), grey) == ({2.5}, [1.5, 3.5])
    assert "diverged on new seeds" in page.find("#progress-note").text
    assert page.filter("mean=3.5") == set(study.results.query("confirms == 2").trial)
    assert page.filter("solver=s1") == set(study.results.query("x == 1").trial)
    assert "hunter2" not in study.paths.report.read_text()

    page.go("trials=0")
    assert "ranks behind diverged on new seeds" in page.find("#differences").text
    page.show("curves")  # its score is not on its curve
    assert "trial 0 (then returned 1)" in page.find("#curves-note").text
    assert page.run("byId('curves').data.at(-1).marker.size") == [0, 0]


def test_an_unfinished_trial_that_reached_the_target_is_not_grey(page, tmp_path):
    with closing(Journal(tmp_path / "journal.jsonl")) as journal:
        begin(journal, stop={"target": 0.2}, params={"x": [0, 1]})
        add_trial(journal, {"x": 0}, lambda *_: 1)
        add_trial(journal, {"x": 1}, lambda *_: 0.1)
        journal.record({"event": "end", "trial": 1, "time": 0, "status": "interrupted"})
        journal.flush()
    page.open(study := sweep.load(tmp_path))
    assert_charts_show_the_headline(page, study, 0.1)
    assert page.run("byId('progress').data[0].y") == [1, 0.1, 0.1]
    assert "ranked after" not in page.find("#progress-note").text


def test_a_culled_trial_that_scored_better_and_a_parent_that_has_started_again(page, tmp_path):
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
        journal.record({"event": "end", "trial": 1, "time": 0, "status": "complete"})
        add_trial(journal, {"x": 0.3}, lambda *_: 0.1)
        journal.record({"event": "end", "trial": 2, "time": 0, "status": "pruned"})
        journal.record({"event": "reopen", "trial": 0, "restart": True})
        journal.flush()
    page.open(study := sweep.load(tmp_path))
    page.show("lineage")
    assert "lineage" in page.charts()
    assert_charts_show_the_headline(page, study, 0.5)
    assert "stopped early" in page.find("#progress-note").text


def test_the_command(project):
    make_study(project.study, loss, trials=3, params=SPACE)
    journal = (project.study / "journal.jsonl").read_bytes()
    assert project.cli("report", "runs/s") == "Wrote runs/s/report.html\n"
    assert (project.study / "report.html").read_text().startswith("<!doctype html>")
    assert "must end in .html" in project.cli(
        "report", "runs/s", "-o", "runs/s/journal.jsonl", expect=2
    )
    assert (project.study / "journal.jsonl").read_bytes() == journal

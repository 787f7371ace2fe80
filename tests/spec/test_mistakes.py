import re

import pytest

from sweep.coordinator.check import check_sweep
from sweep.errors import InputError
from sweep.spec.file import read_sweep_file
from sweep.spec.schema import Spec

HEAD = "function: f.py:train\nminimize: loss\ntrials: 4\nsampler: random\nparams:\n"
HEAD += "  d: [48, 64]\n  opt: [adam, sgd]\n"
ADAM, SGD = "{int: [1, 2], when: {opt: adam}}", "{int: [3, 5], when: {opt: sgd}}"


@pytest.fixture
def check(project):
    project.write("f.py", "def train(trial): ...")
    return lambda text: "\n".join(
        check_sweep(read_sweep_file(project.write("s.yaml", HEAD + text), dir=project.study))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  x: [{float: [0, 1]}]", ":8: params.x: {float: [0, 1]} is in a list"),
        (f"  x: [0, {ADAM}]", "give every item a `when`"),
        ("  x: tune.loguniform(0.1, 1)", "A range is written as"),
        ("  x: ${d}", "write {expr: d}"),
        ("  x: 4 * d", "write {expr: 4 * d}"),
        ("  x: ${d} / 2", "write {expr: d / 2}"),
        ("  x: out/${opt}.pt", "'out/' + str(opt) + '.pt'"),
        ("  x: [a, 007]", ':8: params.x.1: 007 would be read as the number 7. Write "007"'),
        ("  x: 12e3456", 'the number inf. Write "12e3456"'),
        ("  x: 1e-999", "the number 0.0"),
        ("  x: {value: {day: 2024_01_02}}", "the number 20240102"),
        (f"  x: [{ADAM}, {ADAM}]", "item 1 can apply to the same trial"),
        (f"  x: [{ADAM}, {SGD}]\nstart_with: [{{opt: adam, x: 4}}]", "4 lies outside"),
        (f"  x: [{ADAM}, {SGD}]\nstart_with: [{{x: 4}}]", "only when opt is adam, or when"),
        ("  x: {expr: y}\n  y: {expr: x}", "in a circle"),
        ("  x: {expr: d}\n  y: {value: 1, when: {x: 48}}", "cannot look at an `expr`"),
        ("  x: {expr: d}\nstart_with: [{x: 48}]", "Leave it out"),
        ("  x: {expr: d.size}", "no value of d has d.size"),
        ("  x: {expr: 1 / (d - 48)}", ":8: params.x.expr: `1 / (d - 48)` cannot be worked out"),
        ("constraints:\n- d > 0\n- d % 16", ":10: constraints.1: `d % 16` must be true or false"),
        ("  x: {expr: min(d, 50)}", "params.x.expr: cannot read 'min(d'. A bracket is left open"),
        ("constraints: [min(d, 50) > 3]", "at a comma, put it in quotes"),
        ("  x: {int: [1, d]}", "give the widest range, and add to `constraints`"),
        ("constraints: [latency < 3]", "A metric belongs in `require`"),
        ("constraints: [opt > 1]", "cannot be worked out"),
        ("constraints: [d > 50, d < 50]", "no configuration meets `d > 50` and `d < 50`"),
        ("  x: {float: [0, 1]}\nconstraints: x > 2", "none of 20,000 random configurations"),
        ("constraints: d > 50\nstart_with: [{d: 48}]", "start_with.0: this breaks the constraint"),
    ],
)
def test_a_mistake_gets_its_line_and_cure(check, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check(text)


@pytest.mark.parametrize(
    "text",
    [
        "  x: {value: '${d}'}",
        "  x: ${oc.env:HOME}/data",
        "  x: {choice: [{float: [0, 1]}]}",
        "  x: ['007', 0, 0.5, 0e0, 1_000_000, 0x1F, .inf, d, d+opt, {n: 5, value: 1}]",
        "  x: opt-d",
        "  x: {expr: 1 / (d - 48)}\nconstraints: d != 48",
        "# To do: try more values",
    ],
)
def test_what_is_meant_passes(check, text):
    assert check(text).endswith("is valid.")


def test_check_shows_the_space_and_the_share_that_is_allowed(check):
    shown = check(f"  x: [{ADAM}, {SGD}]\n  y: {{expr: d * x}}\nconstraints: y < 200")
    assert "Space (7 configurations)" in shown and "allow 70% of the space:\n  y < 200" in shown
    assert "x    int 3 to 5  (when opt is sgd)\n  y    = d * x" in shown
    shown = check("  x: {float: [1e-4, 1], log: true}\nconstraints: x < 1e-3")
    assert 22 < int(re.search(r"allow about (\d+)%", shown)[1]) < 28


def test_a_stored_choice_of_mappings_stays_one():
    items = [{"int": [1, 2], "when": {"misspelt": 1}}]
    stored = {"function": "f", "minimize": "loss", "trials": 1, "params": {"x": items}}
    assert Spec.from_journal(stored, is_format_1=True).space.fixed == {"x": items[0]}

import re
import shlex

from hypothesis import given
from hypothesis import strategies as st

from sweep.spec.domains import canonical
from sweep.spec.names import configuration_key, folder_name, identity
from sweep.spec.params import parse_space
from sweep.spec.schema import Spec
from sweep.store.journal import Journal, JournalReader

SPEC = Spec(function="f.py:train", minimize=["loss"], trials=3)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
values = scalars | st.lists(scalars, max_size=4) | st.dictionaries(st.text(), scalars, max_size=2)
configurations = st.dictionaries(st.text(), values, max_size=8)


def digest(params, defaults=(), seed=0):
    return identity(SPEC, configuration_key(params, dict(defaults)), seed)


@given(configurations)
def test_a_name_is_one_safe_folder(params):
    name = folder_name(params, params, digest(params))
    assert re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._+=,-]*", name) and ".." not in name
    assert shlex.quote(name) == name and len(name) <= 120
    assert name.endswith(f"_{digest(params)[:8]}")


def test_a_name_reads_as_its_parameters():
    params = {"optimizer": "adam", "lr": 0.00316227, "l2": 1e-5, "layers": [128, 64], "fixed": 1}
    name = folder_name(params, ["optimizer", "lr", "l2", "layers", "inactive"], "9f2c41d0ff")
    assert name == "optimizer=adam,lr=0.003162,l2=1e-05,layers=128x64_9f2c41d0"


@given(configurations, configurations)
def test_identity_follows_values_and_seed_but_not_order(a, b):
    assert digest(a) == digest(dict(reversed(a.items()))) != digest(a, seed=1)
    assert (digest(a) == digest(b)) == (canonical(a) == canonical(b))


@given(configurations, configurations)
def test_spelling_out_a_default_changes_no_identity(params, defaults):
    assert digest(params, defaults) == digest({**defaults, **params}, defaults)


def test_one_true_and_one_point_zero_are_three_choices():
    assert parse_space({"x": [1, True, 1.0, 1]}).size == 3


@st.composite
def finite_spaces(draw):
    section = {}
    for index in range(draw(st.integers(1, 5))):
        entry = {"choice": list(range(draw(st.integers(1, 3))))}
        parents = draw(st.sets(st.sampled_from(sorted(section)), max_size=2)) if section else ()
        choices = {name: st.sampled_from(section[name]["choice"]) for name in sorted(parents)}
        entry["when"] = {name: draw(st.lists(s, min_size=1)) for name, s in choices.items()}
        section[f"p{index}"] = entry
    return parse_space(dict(draw(st.permutations(list(section.items())))))


@given(finite_spaces())
def test_a_conditional_grid_lists_each_point_once(space):
    grid = list(space.grid())
    assert len(grid) == len(set(map(canonical, grid))) == space.size
    for params in grid:
        assert space.project(params, {}) == params
        assert list(params) == [n for n, p in space.parameters.items() if p.is_active(params)]


steps = st.lists(st.tuples(st.integers(0, 2), st.floats(-9, 9) | st.integers(0, 5)), max_size=30)


def write_journal(path, steps):
    """A float reports the trial's next epoch; an integer resumes it from that epoch."""
    journal, expected = Journal(path), [[], [], []]
    journal.record(
        {
            "event": "run",
            "spec": SPEC.model_dump(),
            "time": 0,
            "base": ".",
            "defaults": {},
            "sources": {},
            "revision": 0,
        }
    )
    for number in range(3):
        journal.record(
            {"event": "trial", "trial": number, "name": str(number), "params": {}, "seed": 0}
        )
    for number, step in steps:
        losses = expected[number]
        if isinstance(step, int):
            del losses[step:]
            journal.record({"event": "start", "trial": number, "attempt": 1, "epoch": len(losses)})
        else:
            losses.append(step)
            journal.record(
                {
                    "event": "epoch",
                    "trial": number,
                    "epoch": len(losses),
                    "seconds": 1,
                    "metrics": {"loss": step},
                }
            )
    journal.flush()
    journal.close()
    return expected


@given(steps)
def test_the_fold_keeps_one_row_an_epoch_and_the_best(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("fold") / "journal.jsonl"
    expected = write_journal(path, steps)
    state = JournalReader(path).catch_up()
    for trial, losses in zip(state.trials, expected, strict=True):
        assert trial.history.epochs == list(range(1, len(losses) + 1))
        assert trial.history.metrics.get("loss", []) == losses
        assert state.score(trial) == min(losses, default=None)
        assert trial.best_epoch == (losses.index(min(losses)) + 1 if losses else None)


@given(steps, st.floats(0, 1))
def test_a_journal_torn_anywhere_reads_and_takes_more(tmp_path_factory, steps, share):
    path = tmp_path_factory.mktemp("torn") / "journal.jsonl"
    write_journal(path, steps)
    content = path.read_bytes()
    path.write_bytes(content := content[: int(share * len(content))])
    journal, whole_events = Journal(path), max(content.count(b"\n") - 1, 0)
    assert journal.state.events == whole_events
    journal.record({"event": "synced", "events": 0})
    journal.flush()
    journal.close()
    assert JournalReader(path).catch_up().events == whole_events + 1

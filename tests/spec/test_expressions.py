import pickle

import pytest

from sweep.errors import InputError
from sweep.spec.expressions import Inactive, parse_expression

PARAMS = {
    "d": 64,
    "opt": "sgd",
    "opt.lr": 0.1,
    "pair": {"items": 5, "sizes": [8, 16], 0: 1.5},
    "batch-size": 32,
    "lambda": 2,
    "norm": None,
    "max": 3,
}


def parse(text):
    return parse_expression(text, [*PARAMS, "absent"], ("constraints", 0))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("4 * d", 256),
        ("d / 4", 16.0),
        ("d // 5", 12),
        ("opt.lr + 0.2", 0.3),
        ("0.3 % opt.lr == 0", True),
        ("opt.lr * `batch-size` / 256", 0.0125),
        ("`lambda` ** 3", 8),
        ("5e6 ** 0.5 > 2236", True),
        ("[d] * 2 + pair.sizes[:1]", [64, 64, 8]),
        ("pair.items + pair[0]", 6.5),
        ("(1, 2)", [1, 2]),
        ("norm == null and true", True),
        ("opt in ['sgd', 'adam']", True),
        ("1 if opt == 'sgd' else absent", 1),
        ("max(max, ceil(log2(d + 1)))", 7),
        ("'run-' + str(d)", "run-64"),
    ],
)
def test_values_and_their_types(text, value):
    found = pickle.loads(pickle.dumps(parse(text))).value(PARAMS)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("opt == sgd", "Text needs quotes"),
        ("`batch_size` > 1", "Did you mean batch-size"),
        ("d ^ 2", r"\*\* for a power"),
        ("d = 4", "cannot read"),
        ("open('f')", "cannot call open"),
        ("opt.upper()", "cannot call opt.upper"),
        ("(1).real", "cannot hold"),
        ("[x for x in [1]]", "cannot hold"),
        ("f'{d}'", "cannot hold"),
        ("(" * 500 + "d" + ")" * 500, "cannot read"),
        ("999999 ** 999999", "too large"),
        ("[0] * 10 ** 9", "cannot be worked out"),
        ("(-d) ** 0.5", "not a real number"),
        ("1 / (d - 64)", "by zero.*when d is 64"),
    ],
)
def test_what_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text).value(PARAMS)


def test_a_dot_reaches_only_into_mappings():
    for text in ("absent + 1", "opt.__class__", "pair.keys"):
        with pytest.raises(Inactive):
            parse(text).value(PARAMS)


def test_spaces_and_brackets_are_no_edit():
    assert parse("d%2==0") == parse(" (d % 2) == 0") != parse("d % 2 == 1")

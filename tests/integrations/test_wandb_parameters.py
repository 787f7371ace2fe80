import math
from itertools import product

import pytest
from wandb_support import translate

from sweep.errors import InputError
from sweep.spec.domains import canonical


def one(folder, entry, **keys):
    translation = translate(folder, f"parameters:\n  x: {entry}", **keys)
    return translation.spec.params["x"], translation.said("x")


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("{value: 5e-4}", 0.0005),
        ("{value: '5e-4'}", "5e-4"),
        ("{value: null}", None),
        ("{value: 2024-01-31}", "2024-01-31"),
        ("{distribution: constant, value: [64, 32]}", {"value": [64, 32]}),
        ("{value: {float: [0, 1]}}", {"value": {"float": [0, 1]}}),
        ("{values: [null, [1, 2], [], None, 'no', y]}", [None, [1, 2], [], "None", "no", "y"]),
        ("{values: [[1, 2]]}", [[1, 2]]),
        ("{values: [0, false, 0.5, 1.0]}", [0, False, 0.5, 1.0]),
        ("{values: [a, b], probabilities: [0.5, 0.5]}", ["a", "b"]),
        ("{min: 1, max: 4}", {"int": [1, 4]}),
        ("{min: 0, max: 1.0}", {"float": [0, 1.0]}),
        ("{min: 5e-4, max: '1e-2'}", {"float": [0.0005, 0.01]}),
        ("{distribution: uniform, min: 1, max: 4}", {"float": [1, 4]}),
        ("{distribution: int_uniform, min: 1e2, max: 1e3}", {"int": [100, 1000]}),
        ("{distribution: log_uniform_values, min: 1, max: 9}", {"float": [1, 9], "log": True}),
        ("{distribution: inv_log_uniform_values, min: 1, max: 9}", {"float": [1, 9], "log": True}),
        ("{distribution: beta}", {"float": [0.0, 1.0]}),
    ],
)
def test_an_exact_translation_needs_no_comment(tmp_path, entry, expected):
    translated, said = one(tmp_path, entry)
    assert (canonical(translated), said) == (canonical(expected), "")


@pytest.mark.parametrize(
    ("entry", "expected", "words"),
    [
        ("{values: [1, 2, 1, 2.0]}", [1, 2], "counts once"),
        ("{values: [1e3, 1e6]}", [1000, 1000000], "passes 1000.0 as 1000"),
        ("{values: [a, b, c], probabilities: [0.9, 0.1, 0]}", ["a", "b"], "[0.9, 0.1, 0]"),
        ("{min: 1, max: 9, q: 2}", {"int": [1, 9]}, "Not carried over: q (2)"),
        ("{distribution: q_uniform, min: 10, max: 100, q: 8}", {"int": [8, 96], "step": 8}, "ends"),
        ("{distribution: q_uniform, min: 4, max: 28, q: 8}", {"int": [8, 24], "step": 8}, "of 8"),
        ("{distribution: q_uniform, min: -2.2, max: 2.7}", {"int": [-2, 3], "step": 1}, "of 1"),
        (
            "{distribution: q_uniform, min: 0.12, max: 0.7, q: 0.1}",
            {"float": [0.1, 0.7], "step": 0.1},
            "multiples of 0.1",
        ),
        ("{distribution: q_log_uniform_values, min: 1e-4, max: 0.1}", 0, "always gives 0"),
        (
            "{distribution: q_log_uniform_values, min: 2, max: 500}",
            {"int": [2, 500], "log": True},
            "ends",
        ),
        ("{distribution: q_log_uniform, min: 2, max: 3.5, q: 8}", [8, 16, 24, 32], "Not exact"),
        ("{distribution: normal, mu: 5, sigma: 0.1}", {"float": [4.8, 5.2]}, "Not exact"),
        ("{distribution: q_normal, mu: 9, sigma: 2, q: 4}", {"int": [4, 12], "step": 4}, "flat"),
        ("{distribution: q_log_normal, q: 2}", [0, 2, 4, 6, 8], "log_normal (mu 0, sigma 1)"),
        ("{distribution: beta, a: 12, b: 12}", {"float": [0.3, 0.7]}, "Not exact"),
        ("{distribution: q_beta, q: 0.25}", {"float": [0.0, 1.0], "step": 0.25}, "of 0.25"),
    ],
)
def test_any_other_translation_is_explained(tmp_path, entry, expected, words):
    translated, said = one(tmp_path, entry)
    assert canonical(translated) == canonical(expected)
    assert words in said


@pytest.mark.parametrize(
    ("entry", "exponents", "words"),
    [
        ("{distribution: log_uniform, min: -9, max: -2}", (-9, -2), "exponents"),
        ("{distribution: log_uniform, min: 1e-4, max: 0.1}", (1e-4, 0.1), "meant as the values"),
        ("{distribution: inv_log_uniform, min: 0, max: 3}", (-3, 0), "exponents"),
        ("{distribution: log_normal, mu: -5, sigma: 1}", (-7, -3), "Not exact"),
    ],
)
def test_exponents_become_values(tmp_path, entry, exponents, words):
    translated, said = one(tmp_path, entry)
    assert translated == {"float": pytest.approx(list(map(math.exp, exponents))), "log": True}
    assert words in said


def test_many_multiples_on_a_log_scale_keep_that_scale(tmp_path):
    values, said = one(tmp_path, "{distribution: q_log_uniform_values, min: 30, max: 32768, q: 8}")
    assert (values[0], values[len(values) // 2], values[-1]) == (32, 1112, 32768)
    assert all(value % 8 == 0 for value in values)
    assert "some of those multiples" in said


def test_a_grid_says_how_wandb_would_have_stepped(tmp_path):
    _, said = one(tmp_path, "{distribution: q_uniform, min: 10, max: 40, q: 8}", method="grid")
    assert "counts from 10 in steps of 8 and stops short of 40" in said


def test_values_are_read_as_yaml_1_1_but_names_are_not(tmp_path):
    translation = translate(tmp_path, "parameters:\n  on: {values: [yes, Off, 010, 1:30, 'yes']}")
    assert canonical(translation.spec.params) == '{"on":[true,false,8,90,"yes"]}'
    assert "`010` on line 2 as 8" in translation.said()


def test_nested_names_become_dotted_and_aliases_expand(tmp_path):
    translation = translate(
        tmp_path,
        """
        parameters:
          batch-size: &sizes {values: [16, 32]}
          data.size: {<<: *sizes}
          opt:
            parameters:
              lr: {value: 0.1}
              adam: {parameters: {beta: {value: 0.9}}}
        """,
    )
    assert list(translation.spec.params.items()) == [
        ("batch-size", [16, 32]),
        ("data.size", [16, 32]),
        ("opt.lr", 0.1),
        ("opt.adam.beta", 0.9),
    ]
    assert "as one mapping" in translation.said("opt.lr")
    assert translation.said("data.size") == translation.said("opt.adam.beta") == ""


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("0.1", "expected a mapping"),
        ("{lr: {value: 1}}", "{parameters: {...}}"),
        ("{values: []}", "expected a list"),
        ("{values: adam}", "expected a list"),
        ("{values: [1, 2], probabilities: [1]}", "each of the 2 values"),
        ("{value: {1.5: a}}", "fit JSON"),
        ("{distribution: constant}", "needs `value`"),
        ("{min: 1}", "max: missing"),
        ("{min: a, max: 1}", "min: expected a number"),
        ("{min: 0, max: .inf}", "max: expected a number"),
        ("{min: 2, max: 1}", "Swap them"),
        ("{min: 0, max: 99999999999999999999}", "up to 2\\^53"),
        ("{distribution: loguniform, min: 1, max: 2}", "Did you mean log_uniform?"),
        ("{distribution: int_uniform, min: 0.5, max: 2}", "whole numbers"),
        ("{distribution: log_uniform_values, min: 0, max: 1}", "above 0"),
        ("{distribution: q_log_uniform, min: 32, max: 1024}", "q_log_uniform_values"),
        ("{distribution: q_uniform, min: 0, max: 1, q: 0}", "above 0"),
        ("{distribution: normal, sigma: -1}", "negative"),
        ("{distribution: beta, a: 0}", "above 0"),
        ("{value: 1, parameters: {a: {value: 1}}}", "no other key"),
    ],
)
def test_a_bad_parameter_is_refused_at_its_line(tmp_path, entry, words):
    with pytest.raises(InputError, match=f"w.yaml:2: parameters.x.*{words}"):
        one(tmp_path, entry)


def test_a_grid_refuses_a_continuous_range(tmp_path):
    with pytest.raises(InputError, match="a grid cannot list the uniform distribution"):
        one(tmp_path, "{min: 0.0, max: 1.0}", method="grid")


def test_a_nested_and_a_dotted_name_may_not_meet(tmp_path):
    parameters = {"a.b": {"value": 1}, "a": {"parameters": {"b": {"value": 2}}}}
    with pytest.raises(InputError, match=r"both give a\.b"):
        translate(tmp_path, parameters=parameters)


def test_text_survives_in_names_values_and_comments(tmp_path):
    signs = [*"1e.-_= #:,?{}[]'\"\\\n\t*&!%é", ""]
    values = list(dict.fromkeys(map("".join, product(signs, repeat=2))))
    fixed = {f"{sign}x{sign}": sign for sign in signs}
    parameters = {"all": {"values": values}} | {name: {"value": v} for name, v in fixed.items()}
    spec = translate(tmp_path, parameters=parameters, description="one\nseed: 7").spec
    assert list(spec.space.parameters["all"].domain.values()) == values
    assert (spec.space.fixed, spec.seed) == (fixed, 0)

"""What a sweep file can say but is unlikely to mean.

These are checked when a file is run or checked, and not when a study's stored keys are read.
"""

import math
import re
from contextlib import suppress
from itertools import islice, takewhile
from random import Random
from typing import Any

from sweep.errors import InputError, Key
from sweep.spec.document import Document, one_line_yaml
from sweep.spec.drawing import MOST_DRAWS, draw_allowed, unconstrained_draws
from sweep.spec.expressions import parse_expression
from sweep.spec.file import SweepFile
from sweep.spec.params import has_alternatives, is_long_form
from sweep.spec.schema import Spec
from sweep.spec.space import QUICK_TO_LIST, Params, Space
from sweep.spec.values import owner_of

TRANSLATED, TO_DO = "Translated from the W&B sweep", "To do:"  # as `import-wandb` comments
MAY_BE_FORMULA = re.compile(r"[*+%]| [-/] |(?<!:)//|\$\{")
# As Ray Tune, Hydra, SciPy, Hyperopt and Optuna write a range or a choice.
FOREIGN_RANGE = re.compile(
    r"(\w+\.)*(q?(log_?)?(uniform|randint)|choice|grid_search|range|interval|suggest_\w+)\(.*\)"
)
_TRIED = 300  # configurations, on which every expression must work
_PASSED_ON = ("params", "start_with", "command", "resume_args", "data")


def check_for_mistakes(file: SweepFile) -> None:
    """Raises InputError, with the cure, at the first likely mistake."""
    spec = file.spec
    if file.document:
        _check_nothing_is_left_to_do(file.document)
        _check_numbers(file.document)
    for name, entry in spec.params.items():
        _check_entry(entry, spec.params.keys() - {name}, ("params", name))
    if spec.space.derived or spec.space.constraints:
        _check_expressions(spec.space)
        _check_some_are_allowed(spec)


def _check_nothing_is_left_to_do(document: Document) -> None:
    lines = [line.strip() for line in document.content.decode(errors="replace").splitlines()]
    if not any(line.startswith(f"# {TRANSLATED}") for line in lines):
        return
    for index, line in enumerate(lines):
        if line.startswith(f"# {TO_DO}"):
            comments = takewhile(lambda each: each.startswith("#"), lines[index:])
            text = " ".join(comment.lstrip("# ") for comment in comments)
            raise InputError(
                f"{document.path}:{index + 1}: import-wandb could not settle this. {text}\n"
                "Once that is settled, delete the comment."
            )


def _check_numbers(document: Document) -> None:
    """Refuses text such as 007, 2024_01 or 12e3456, which names something and reads as a number."""
    for key, text in document.numbers.items():
        digits = text.replace("_", "")
        is_padded = re.match(r"[-+]?0\d", digits)
        is_joined = re.fullmatch(r"\d+(_\d+)+", text) and not re.fullmatch(
            r"\d{1,3}(_\d{3})+", text
        )
        is_extreme = re.fullmatch(r"[\d.]*[1-9][\d.]*[eE][-+]?\d+", digits) and not (
            0 < float(digits) < math.inf
        )
        if key[0] in _PASSED_ON and (is_padded or is_joined or is_extreme):
            number = int(digits) if digits.isdigit() else float(digits)
            raise InputError(
                f'{text} would be read as the number {number}. Write "{text}" for the text'
                + ("." if is_extreme else f", or {number} for the number."),
                key,
            )


def _check_entry(entry: Any, others: set[str], key: Key) -> None:
    """Looks at the short forms only, so that `value` and `choice` can say anything."""
    is_listed = isinstance(entry, list)
    if has_alternatives(entry):
        return
    for item in entry if is_listed else [entry]:
        as_it_is = one_line_yaml({"choice" if is_listed else "value": entry})
        if is_listed and is_long_form(item) and item.keys() != {"value"}:
            raise InputError(
                f"{one_line_yaml(item):.80} is in a list, so the trainer would get that mapping "
                "itself. Write it without the list, or give every item a `when` on another "
                f"parameter. If the mapping is meant, write {as_it_is:.200}.",
                key,
            )
        if isinstance(entry, str) and FOREIGN_RANGE.fullmatch(entry):
            raise InputError(
                f"the trainer would get the text {entry!r:.80}. A range is written as "
                "{float: [0.001, 1], log: true} or {int: [1, 8]}, and a choice as [a, b]. If the "
                f"text is meant, write {as_it_is:.200}.",
                key,
            )
        if isinstance(item, str) and (formula := _formula(item, others, is_listed)):
            raise InputError(
                f"the trainer would get the text {item!r}. To work it out from other parameters, "
                f"write {one_line_yaml({'expr': formula})}. If the text is meant, as for Hydra, "
                f"write {as_it_is:.200}.",
                key,
            )


def _formula(text: str, others: set[str], is_listed: bool) -> str | None:
    """The expression that `text` seems to be meant as, if it names `others` as one would."""
    parts = re.split(r"\$\{([\w.-]+)\}", text)
    is_reference = any(owner_of(name, others) for name in parts[1::2])
    if not is_reference and (is_listed or not MAY_BE_FORMULA.search(text)):
        return None
    with suppress(InputError):
        expression = parse_expression("".join(parts), others, ())
        return expression.text if expression.names else None
    pieces = (f"str({part})" if index % 2 else repr(part) for index, part in enumerate(parts))
    return " + ".join(piece for piece in pieces if piece != "''") if is_reference else None


def _check_expressions(space: Space) -> None:
    for expression in (*space.constraints, *(d.expression for d in space.derived.values())):
        for name in sorted(expression.reads):
            if not space.can_have(name):
                raise InputError(
                    f"no value of {owner_of(name, space.order)} has {name}.", expression.key
                )
    for params in islice(unconstrained_draws(space, Random(0), {}), _TRIED):
        try:
            space.broken_constraint(params)
        except InputError as error:
            cure = "Correct it, or rule that out with a constraint that comes first."
            raise InputError(f"{error} {cure}", error.key) from None


def _check_some_are_allowed(spec: Spec) -> None:
    space = spec.space
    listed = space.constrained.unconstrained_size
    is_grid = spec.sampler_name == "grid"
    if draw_allowed(space, Random(0), {}) is None and not (is_grid and space.exact_size):
        is_certain = is_grid or listed <= QUICK_TO_LIST
        none = "no configuration" if is_certain else f"none of {MOST_DRAWS:,} random configurations"
        raise InputError(
            f"{none} meets {' and '.join(f'`{each.text}`' for each in space.constraints)}. Loosen "
            "that, widen the ranges, or derive one parameter from the others with `expr`.",
            ("constraints",),
        )
    for index, start in enumerate(spec.starts):
        check_allowed(space, start, ("start_with", index))


def check_allowed(space: Space, values: Params, key: Key) -> None:
    """Raises InputError at `key` if the constraints allow no configuration with these `values`."""
    if draw_allowed(space, Random(0), values) is None:
        broken = space.broken_constraint(next(unconstrained_draws(space, Random(0), values)))
        raise InputError(
            f"this breaks the constraint `{broken and broken.text}`. Change one or the other.", key
        )

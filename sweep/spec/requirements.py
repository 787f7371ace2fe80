"""The sweep file's `require`: conditions on metrics, and how far a result is from meeting them."""

import ast
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from sweep.errors import InputError
from sweep.spec.expressions import Expression, parse_expression

Metrics = Mapping[str, float | None]
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_BARELY = 1e-12  # the margin by which 20 breaks `< 20`


@dataclass(frozen=True)
class Requirement:
    """One condition. An entry such as `1 < size < 5 and ms < 20` holds three."""

    holds: Expression
    sides: Expression | None  # gives the two values, if it compares their order
    scale: float  # the size of its bound, so that margins in different units can be added

    def margin(self, metrics: Metrics) -> float:
        """Above 0 if `metrics` break it, and larger the further. Infinite if they cannot say."""
        values = {name: metrics.get(name) for name in self.holds.names}
        if any(value is None or math.isnan(value) for value in values.values()):
            return math.inf
        try:
            holds = self.holds.value(values)
            left, right = self.sides.value(values) if self.sides else (0, 1)
            gap = abs(left - right) / self.scale
        except (InputError, TypeError):  # such as a division by a metric that is 0
            return math.inf
        return -gap if holds else max(_BARELY, gap)


def parse_requirements(entries: list[str]) -> list[Requirement]:
    """Checks the entries of `require`, and gives their conditions."""
    found = []
    for index, text in enumerate(entries):
        whole = parse_expression(text, None, ("require", index))
        for tree in _conditions(whole.tree):
            names = frozenset(_names(tree))
            is_negation = isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.Not)
            if not (names and (is_negation or isinstance(tree, ast.Compare | ast.BoolOp))):
                raise InputError("compare a metric, as in `latency_ms < 20`.", whole.key)
            holds = replace(whole, meaning=ast.dump(tree), names=names, tree=tree)
            sides, scale = None, 1.0
            if isinstance(tree, ast.Compare) and isinstance(tree.ops[0], _ORDERINGS):
                pair = [tree.left, *tree.comparators]
                sides = replace(holds, tree=ast.List(pair, ast.Load()))
                for bound in (side for side in pair if not _names(side)):
                    if not isinstance(size := replace(holds, tree=bound).value({}), int | float):
                        raise InputError("a metric compares only with a number.", whole.key)
                    scale = abs(size) or 1.0
            found.append(Requirement(holds, sides, scale))
    return found


def _conditions(tree: ast.expr) -> Iterator[ast.expr]:
    if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
        for part in tree.values:
            yield from _conditions(part)
    elif isinstance(tree, ast.Compare):
        pairs = pairwise([tree.left, *tree.comparators])
        for operator, (left, right) in zip(tree.ops, pairs, strict=True):
            yield ast.Compare(left, [operator], [right])
    else:
        yield tree


def _names(tree: ast.expr) -> set[str]:
    """The metrics that `tree` reads."""
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in called}

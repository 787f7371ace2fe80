"""The expressions of `expr`, `constraints` and `require`: a little Python, run by simpleeval."""

import ast
import math
import re
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, partial
from typing import Any

from sweep.errors import InputError, Key, did_you_mean, suggest
from sweep.spec.domains import canonical, is_number
from sweep.spec.values import look_up, owner_of

_FUNCTIONS = {
    function.__name__: function
    for function in (
        *(abs, min, max, sum, len, round, int, float, str),
        *(math.ceil, math.floor, math.sqrt, math.exp, math.log, math.log2, math.log10),
    )
}
_WORDS = {"true": True, "false": False, "null": None}
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Constant),
    *(ast.List, ast.Tuple, ast.Subscript, ast.Slice, ast.Load, ast.boolop, ast.cmpop),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.Not, ast.USub, ast.UAdd),
)
_AS_DECIMALS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)
_LARGEST_BITS = 4096
QUOTE_IT = "A bracket is left open. If YAML has cut the expression at a comma, put it in quotes."


class Inactive(Exception):
    """An expression needs a parameter that the configuration does not have."""


@dataclass(frozen=True)
class Expression:
    """A checked expression. Two are equal if they differ only in spaces, quotes or brackets."""

    meaning: str
    text: str = field(compare=False)
    names: frozenset[str] = field(compare=False)  # of the parameters that it reads
    reads: frozenset[str] = field(compare=False)  # those names as written, such as `pair.n`
    key: Key = field(compare=False)  # its place in the sweep file
    tree: ast.expr = field(compare=False)

    def value(self, params: Mapping[str, Any]) -> Any:
        """Its value for a configuration. Raises Inactive, or InputError if it has none."""
        evaluator = _evaluator(threading.get_ident())
        evaluator.names = _Names(params)
        try:
            return _plain(evaluator.eval(self.text, self.tree))
        except Inactive:
            raise
        except Exception as error:
            raise self.fault(f"cannot be worked out ({error})", params) from None

    def fault(self, what: str, params: Mapping[str, Any]) -> InputError:
        """The error that says `what` goes wrong for this configuration."""
        given = [f"{n} is {canonical(params[n])}" for n in sorted(self.names & params.keys())]
        when = f" when {' and '.join(given)}" if given else ""
        return InputError(f"`{self.text}` {what}{when}.", self.key)


def parse_expression(text: str, parameters: Collection[str] | None, key: Key) -> Expression:
    """Checks `text`, which the sweep file has at `key`, and which may name these `parameters`.

    With None for those, it may name anything: metrics are known only once they are reported.
    """
    quoted = {f"_{index}_": name for index, name in enumerate(re.findall(r"`([^`]+)`", text))}
    stand_ins = iter(quoted)
    source = re.sub(r"`[^`]+`", lambda _: next(stand_ins), text).strip()
    reader = _Reader(parameters, quoted, key)
    try:
        tree = reader.visit(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        cure = (
            "Write it as in Python, such as `width % heads == 0`, and put backticks round a name "
            "that Python could not have."
        )
        cure = QUOTE_IT if text.count("(") > text.count(")") else cure
        raise InputError(f"cannot read {text!r:.80}. {cure}", key) from None
    names, reads = frozenset(reader.owners.values()), frozenset(reader.owners)
    return Expression(ast.dump(tree), text.strip(), names, reads, key, tree)


class _Reader(ast.NodeTransformer):
    """Refuses what an expression may not hold, and makes each dotted name a single name."""

    def __init__(
        self, parameters: Collection[str] | None, quoted: dict[str, str], key: Key
    ) -> None:
        self._parameters, self._quoted, self._key = parameters, quoted, key
        self.owners: dict[str, str] = {}  # the parameter behind each name that is read

    def visit_Name(self, node: ast.expr) -> ast.expr:
        first, dot, rest = ast.unparse(node).partition(".")
        if not first.isidentifier():
            return self.generic_visit(node)
        name = self._quoted.get(first, first) + dot + rest
        known = {name} - _WORDS.keys() if self._parameters is None else self._parameters
        if owner := owner_of(name, known):
            self.owners[name] = owner
            return ast.Name(name, ast.Load())
        if name in _WORDS:
            return ast.Constant(_WORDS[name])
        cure = f"{suggest(name, known)} Text needs quotes, as in '{name}'."
        if self._key[:1] == ("constraints",) and not did_you_mean(name, known):
            cure += " A metric belongs in `require`, and a suggested name must be in `params` too."
        raise InputError(f"{name} is not a parameter. {cure.strip()}", self._key)

    visit_Attribute = visit_Name

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if (name := ast.unparse(node.func)) not in _FUNCTIONS or node.keywords:
            cure = "Name no argument." if name in _FUNCTIONS else suggest(name, _FUNCTIONS)
            raise InputError(f"an expression cannot call {name} like this. {cure}", self._key)
        return ast.Call(node.func, list(map(self.visit, node.args)), [])

    def generic_visit(self, node: Any) -> Any:
        if isinstance(node, ast.operator) and not isinstance(node, _SYNTAX):
            raise InputError("write ** for a power, and `and` or `or` for logic.", self._key)
        if not isinstance(node, _SYNTAX):
            raise InputError(f"an expression cannot hold `{ast.unparse(node)}`.", self._key)
        return super().generic_visit(node)


class _Names:
    def __init__(self, params: Mapping[str, Any]) -> None:
        self._params = params

    def __getitem__(self, name: str) -> Any:
        try:
            return look_up(name, self._params)
        except KeyError:
            raise Inactive from None


@cache
def _evaluator(thread: int) -> Any:
    from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes

    exact = {kind: partial(_exactly, DEFAULT_OPERATORS[kind]) for kind in _AS_DECIMALS}
    operators = DEFAULT_OPERATORS | exact | {ast.Pow: _power}
    return EvalWithCompoundTypes(operators, dict(_FUNCTIONS))


def _exactly(operator: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Works on floats as the decimals that they are written as, so that 0.1 + 0.2 is 0.3."""
    if float in (type(a), type(b)) and all(is_number(n) and math.isfinite(n) for n in (a, b)):
        return float(operator(Fraction(repr(a)), Fraction(repr(b))))
    return operator(a, b)


def _power(base: float, exponent: float) -> float:
    """simpleeval's own limit refuses 5e6 ** 0.5, and spends minutes on 999999 ** 999999."""
    if base and exponent * math.log2(abs(base)) > _LARGEST_BITS:
        raise OverflowError("the power is too large")
    return base**exponent


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if not (value is None or isinstance(value, int | float | str | dict)):
        raise TypeError(f"{value} is not a real number or text")
    return value

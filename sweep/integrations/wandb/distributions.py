"""W&B's numeric distributions as ranges, or as lists where no range can say the same."""

import math
from decimal import Decimal
from typing import Any

from sweep.errors import InputError, Key
from sweep.integrations.wandb.draft import Say
from sweep.integrations.wandb.source import number

_BOUNDS, _MOMENTS, _SHAPE = ("min", "max"), ("mu", "sigma"), ("a", "b")
_UNROUNDED = {
    "uniform": _BOUNDS,
    "log_uniform": _BOUNDS,
    "log_uniform_values": _BOUNDS,
    "normal": _MOMENTS,
    "log_normal": _MOMENTS,
    "beta": _SHAPE,
}
# The keys that each distribution takes.
NUMERIC: dict[str, tuple[str, ...]] = {
    **_UNROUNDED,
    **{f"q_{name}": (*keys, "q") for name, keys in _UNROUNDED.items()},
    "int_uniform": _BOUNDS,
    "inv_log_uniform": _BOUNDS,
    "inv_log_uniform_values": _BOUNDS,
}
_MOST_LISTED = 32
_LARGEST_EXPONENT = 700  # e to a power much larger than this is no float


def translate_numeric(name: str, entry: dict[str, Any], grid: bool, key: Key, say: Say) -> Any:
    """The sweep file's form of a W&B parameter, whose `entry` has the distribution `name`.

    `grid` says whether W&B's method is a grid, and `key` is the entry's place in the W&B file.
    """
    if grid and not name.startswith(("int_", "q_")):
        raise InputError(
            f"a grid cannot list the {name} distribution, in W&B or here. "
            "Give `values`, or use `method: random`.",
            key,
        )
    low, high = _span(name.removeprefix("q_"), entry, key, say)
    log = "log_" in name
    if name == "int_uniform":
        if low != int(low) or high != int(high):
            raise InputError("int_uniform takes whole numbers. Try `distribution: uniform`.", key)
        return {"int": [int(low), int(high)]}
    if not name.startswith("q_"):
        return {"float": [low, high], **({"log": True} if log else {})}
    q = number(entry, "q", key, default=1, above=0)
    if grid and name == "q_uniform":
        say(
            f"W&B's grid, unlike its other methods, counts from {low} in steps of {q} and stops "
            f"short of {high}."
        )
    return _rounded(low, high, Decimal(repr(q)), log, say)


def _span(name: str, entry: dict[str, Any], key: Key, say: Say) -> tuple[float, float]:
    """The lowest and highest value, before any rounding."""
    if name == "beta":
        return _beta_span(entry, key, say)
    if name.endswith("normal"):
        return _normal_span(name, entry, key, say)
    low, high = number(entry, "min", key), number(entry, "max", key)
    if low > high:
        raise InputError(f"min is above max, got {low} and {high}. Swap them.", key)
    if name.endswith("_values") and low <= 0:
        raise InputError(f"{name} must start above 0, got {low}. Try 1e-5.", (*key, "min"))
    if not name.endswith("log_uniform"):
        return low, high
    if max(-low, high) > _LARGEST_EXPONENT:
        raise InputError(
            f"these bounds are exponents of e, and too large. If {low} and {high} are the values, "
            f"use `distribution: {entry['distribution']}_values`.",
            key,
        )
    first, last = (-high, -low) if name.startswith("inv_") else (low, high)
    say(f"W&B reads the bounds of {entry['distribution']} as exponents: e^{first} to e^{last}.")
    if low > 0:
        say(f"To do: if {low} to {high} were meant as the values, write them here instead.")
    return _exp(first), _exp(last)


def _normal_span(name: str, entry: dict[str, Any], key: Key, say: Say) -> tuple[float, float]:
    mu, sigma = number(entry, "mu", key, default=0), number(entry, "sigma", key, default=1)
    if sigma < 0:
        raise InputError(f"sigma cannot be negative, got {sigma}.", (*key, "sigma"))
    say(
        f"Not exact: W&B drew from {name} (mu {mu}, sigma {sigma}). This range is flat, and spans "
        "two sigma each way, where 95% of those draws fell."
    )
    low, high = mu - 2 * sigma, mu + 2 * sigma
    if name == "normal":
        return _denoised(low), _denoised(high)
    if max(-low, high) > _LARGEST_EXPONENT:
        raise InputError("mu and sigma describe the value's logarithm, and are too large.", key)
    return _exp(low), _exp(high)


def _beta_span(entry: dict[str, Any], key: Key, say: Say) -> tuple[float, float]:
    a, b = (number(entry, name, key, default=1, above=0) for name in _SHAPE)
    if (a, b) != (1, 1):
        say(
            f"Not exact: W&B drew from beta (a {a}, b {b}). This range is flat, and spans two "
            "standard deviations each way from that mean, within 0 to 1."
        )
    mean = a / (a + b)
    spread = 2 * math.sqrt(mean * (1 - mean) / (a + b + 1))
    return _denoised(max(mean - spread, 0)), _denoised(min(mean + spread, 1))


def _rounded(low: float, high: float, q: Decimal, log: bool, say: Say) -> Any:
    """The multiples of `q` that the numbers from `low` to `high` round to."""
    whole = q == int(q)

    def multiple(index: int) -> float:
        return int(index * q) if whole else float(index * q)

    # A bound halfway between two multiples is never drawn, so it rounds inwards.
    first = math.floor(Decimal(repr(low)) / q + Decimal("0.5"))
    last = max(first, math.ceil(Decimal(repr(high)) / q - Decimal("0.5")))
    bounds = [multiple(first), multiple(last)]
    rounding = f"W&B rounded {low} to {high} to multiples of {q}"
    if first == last:
        say(f"{rounding}, which always gives {bounds[0]}.")
        return bounds[0]
    if not log:
        say(f"{rounding}. Here each is equally likely, where W&B drew the two ends less often.")
        return {"int" if whole else "float": bounds, "step": multiple(1)}
    if q == 1 and first > 0:
        say(f"{rounding}. It drew the two ends less often than this range does.")
        return {"int": bounds, "log": True}
    if last - first < _MOST_LISTED:
        say(f"Not exact: {rounding}, favouring small ones. Here each is equally likely.")
        return [multiple(index) for index in range(first, last + 1)]
    say(
        f"Not exact: {rounding}, on a log scale. A range takes log or step but not both, so these "
        "are some of those multiples, spread on that scale."
    )
    shares = (n / (_MOST_LISTED - 1) for n in range(1, _MOST_LISTED - 1))
    inner = (round(Decimal(low ** (1 - share) * high**share) / q) for share in shares)
    return [multiple(index) for index in sorted({first, *inner, last})]


def _exp(exponent: float) -> float:
    return _denoised(math.exp(exponent))


def _denoised(value: float) -> float:
    """Drops the noise of arithmetic: 0.0001, not 0.00010000000000000009."""
    return float(f"{value:.12g}")

"""When the best values of a parameter sit at the edge of those on offer."""

import math
import re
from itertools import takewhile

from sweep.results.leaders import Leader
from sweep.spec.domains import Range, canonical
from sweep.spec.names import short
from sweep.spec.space import Params, Space
from sweep.views.advice.base import Advice, parameter_line, rounded, written_bounds

_FEW_VALUES = 12  # up to here, the edge is the last value itself and not a zone
_FEWEST_CONFIGURATIONS = 10
_MOST_LEADERS, _MOST_PAIRED = 20, 2000
_NEARLY_ALL = 0.8
_ON_EDGE, _AT_EDGE, _NEAR_EDGE = 0.02, 0.1, 0.25  # shares of the range
_FRACTIONS = re.compile("dropout|momentum|smoothing|fraction|prob|beta")  # from 0 to under 1
_PARTS = 64


def widen(ranked: list[Leader], name: str) -> Advice | None:
    """Advises a wider range for the parameter `name` if the best of `ranked` sit at its edge."""
    spec, best = ranked[0].spec, ranked[0].params
    parameter = spec.space.parameters[name]
    case = parameter.case_for(best)
    if not (case and name in best and case.domain.is_numeric and case.domain.size >= 3):
        return None
    domain = case.domain
    ranked = [c for c in ranked if name in c.params and parameter.case_for(c.params) is case]
    if isinstance(domain, Range) and domain.size > _FEW_VALUES:
        side = _side_of_range(ranked, name, domain)
    else:
        side = _side_of_values(ranked, name, sorted(domain.values()))
    if not side:
        return None
    if isinstance(domain, Range):
        *kept, edge = written_bounds(spec, case)[::side]
        offered = _towards(edge, _further_bound(name, domain, side), domain)
    else:
        kept = sorted(domain.values())[::side]
        edge, offered = kept[-1], [_next_value(name, kept)]
    allowed = (
        value
        for value in offered
        if side * (value - edge) > 0 and _is_allowed(spec.space, {**best, name: value})
    )
    if (further := next(allowed, None)) is None:
        return None
    budget = "" if spec.trials is None else " and raise trials"
    return Advice(
        "edge",
        f"The best values of {name} sit at the {'upper' if side > 0 else 'lower'} edge of its "
        f"range, {short(edge)}.",
        f"If it can go further, widen the range{budget}; the trials so far still count:",
        parameter_line(spec, case, sorted([*kept, further])),
    )


def _towards(edge: float, bound: float, domain: Range) -> list[float]:
    """`bound`, and then values ever nearer to `edge`, in case the constraints forbid it."""
    between = [bound + (edge - bound) * part / _PARTS for part in range(1, _PARTS)]
    if domain.step is None:
        return [bound, *(rounded(value, 2) for value in between)]
    return [bound, *(domain.at(round((value - domain.low) / domain.step)) for value in between)]


def _is_allowed(space: Space, params: Params) -> bool:
    return space.allows(space.configuration(lambda case: params.get(case.name)))


def _best_tenth(ranked: list[Leader], fewest: int) -> list[Leader]:
    """The best tenth but at least `fewest`, and all that tie with them: their order is chance."""
    count = min(max(len(ranked) // 10, fewest), _MOST_LEADERS, len(ranked))
    tied = takewhile(lambda leader: leader.score == ranked[count - 1].score, ranked[count:])
    return [*ranked[:count], *tied]


def _side_of_range(ranked: list[Leader], name: str, domain: Range) -> int:
    """The edge at which the leaders sit: 1 for the upper, -1 for the lower, and 0 for neither."""
    if len(ranked) < _FEWEST_CONFIGURATIONS:
        return 0
    scale = math.log if domain.log else float
    low, high = scale(domain.low), scale(domain.high)
    places = [(scale(leader.params[name]) - low) / (high - low) for leader in ranked]
    side = 1 if places[0] > 0.5 else -1
    gaps = [1 - place for place in places] if side > 0 else places
    leading = gaps[: len(_best_tenth(ranked, 3))]
    if gaps[0] > _AT_EDGE or sum(gap <= _NEAR_EDGE for gap in leading) < _NEARLY_ALL * len(leading):
        return 0
    # Worse trials between the leaders and the edge show that the peak is inside.
    nearest = min(leading)
    if nearest > _ON_EDGE and sum(gap < nearest for gap in gaps) >= 3:
        return 0
    return side if len(leading) < len(ranked) else 0


def _side_of_values(ranked: list[Leader], name: str, values: list[float]) -> int:
    """As `_side_of_range`, for a parameter that has only these few sorted `values`."""
    side = {values[0]: -1, values[-1]: 1}.get(ranked[0].params[name], 0)
    if not side or len({leader.params[name] for leader in ranked}) < 3:
        return 0
    *_, inner, edge = values[::side]
    merit = ranked[0].spec.objective.merit
    # A grid has configurations that differ in nothing else, which is the fairest comparison.
    twins: dict[str, dict[float, float]] = {}
    for leader in ranked[:_MOST_PAIRED]:
        if leader.params[name] in (inner, edge):
            others = canonical({k: v for k, v in leader.params.items() if k != name})
            twins.setdefault(others, {})[leader.params[name]] = merit(leader.score)
    wins = [pair[edge] > pair[inner] for pair in twins.values() if len(pair) == 2]
    if 2 * len(wins) > len(twins):
        return side if sum(wins) >= _NEARLY_ALL * len(wins) else 0
    if len(ranked) < _FEWEST_CONFIGURATIONS:
        return 0
    at_edge = [leader.params[name] == edge for leader in _best_tenth(ranked, 5)]
    return side if all(at_edge) else 0


def _further_bound(name: str, domain: Range, side: int) -> float:
    edge = domain.high if side > 0 else domain.low
    if domain.log:
        wanted = edge * (4 if domain.integer else 10) ** side
    else:
        wanted = edge + side * (domain.high - domain.low)
    wanted = _within_reason(name, edge, wanted, domain.integer)
    if domain.step is None or domain.log:
        return round(wanted) if domain.integer else _tidy(wanted)
    # Whole steps, so that the values tried so far stay on the new range.
    return domain.at(int(round((wanted - domain.low) / domain.step, 6)))


def _next_value(name: str, ordered: list[float]) -> float:
    a, b, c = ordered[-3:]
    integer = all(isinstance(value, int) for value in ordered)
    is_geometric = min(a, b, c) > 0 and not math.isclose(c - b, b - a)
    wanted = c * c / b if is_geometric else 2 * c - b
    wanted = _within_reason(name, c, wanted, integer)
    return round(wanted) if integer else _tidy(wanted)


def _tidy(value: float) -> float:
    """`value` to three digits, unless that would round a fraction up to one."""
    return rounded(value, 12 if value < 1 == rounded(value, 3) else 3)


def _within_reason(name: str, edge: float, wanted: float, integer: bool) -> float:
    """No setting is sent across zero, nor a count below one, nor a fraction up to one."""
    is_fraction = _FRACTIONS.search(name.lower())
    if edge == 0:
        return 0
    if edge * wanted <= 0:
        return math.copysign(1, edge) if integer else 0 if is_fraction else edge / 10
    return min(wanted, (edge + 1) / 2) if is_fraction and edge < wanted and edge <= 1 else wanted

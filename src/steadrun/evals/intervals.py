"""95% intervals, and whether a paired difference is more than noise."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


def interval(values: Sequence[float]) -> tuple[float, float]:
    """For scores from 0 to 1: Wilson's if each is one of the two, or all are equal, else t's."""
    count, mean = len(values), fmean(values)
    if len(set(values)) > 1 and not {*values} <= {0, 1}:
        low, high = t_interval(values)
    else:
        middle = mean + _Z**2 / (2 * count)
        reach = _Z * math.sqrt(mean * (1 - mean) / count + _Z**2 / (4 * count**2))
        low, high = ((middle + sign * reach) / (1 + _Z**2 / count) for sign in (-1, 1))
    return max(0, min(low, mean)), min(1, max(high, mean))


def t_interval(values: Sequence[float]) -> tuple[float, float]:
    if (count := len(values)) < 2:
        return -math.inf, math.inf
    reach = _t_quantile(count - 1) * stdev(values) / math.sqrt(count)
    return fmean(values) - reach, fmean(values) + reach


def p_value(differences: Sequence[float]) -> float:
    """The exact sign test where all changes are of one size, as with passes and failures."""
    changes = [it for it in differences if it]
    if len({round(abs(it), 12) for it in changes}) > 1:
        error = stdev(differences) / math.sqrt(len(differences))
        return 1 - _t_within(abs(fmean(differences)) / error, len(differences) - 1)
    count, better = len(changes), sum(it > 0 for it in changes)
    ways = tail = 1
    for number in range(min(better, count - better)):
        ways = ways * (count - number) // (number + 1)
        tail += ways
    return float(min(1.0, 2 * tail / 2**count))


def _t_within(t: float, freedom: int) -> float:
    """P(|T| < t), by the finite series of Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    angle, is_odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    term, total = math.cos(angle) if is_odd else 1.0, 0.0
    for number in range(2 + is_odd, freedom + 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (number - 1) / number
    total *= math.sin(angle)
    return 2 / math.pi * (angle + total) if is_odd else total


def _t_quantile(freedom: int) -> float:
    low, high = _Z, 13.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_within(middle, freedom) < 1 - ALPHA else (low, middle)
    return high

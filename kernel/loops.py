"""Telling a model that goes in circles from one that polls."""

from collections.abc import Sequence

LONGEST_CYCLE = 6


def repetitions(rounds: Sequence[object]) -> int:
    """Count how often the latest cycle of rounds has come in a row: A B A B A B gives 3.

    A round includes its results, so polling that sees a change is no cycle.
    """
    best = min(1, len(rounds))
    for period in range(1, min(LONGEST_CYCLE, len(rounds) // 2) + 1):
        length = period
        while length < len(rounds) and rounds[-1 - length] == rounds[-1 - length + period]:
            length += 1
        best = max(best, length // period)
    return best

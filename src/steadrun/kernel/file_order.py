"""The changes of one round are made one after another, and before that round's later commands."""

from collections.abc import Sequence
from itertools import takewhile

from steadrun.projections.calls import Call
from steadrun.projections.files import CHANGING_TOOLS


def must_wait(calls: Sequence[Call], call: Call) -> bool:
    if call.task or call.tool not in (*CHANGING_TOOLS, "terminal_exec"):
        return False
    earlier = takewhile(lambda other: other.id != call.id, calls)
    return any(it.tool in CHANGING_TOOLS and it.phase != "done" for it in earlier)

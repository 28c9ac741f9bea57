"""Refusing data that nests deeper than the log can read back."""

from steadrun.inputs import MAX_LEVELS
from steadrun.tools.results import ToolError


def require_shallow(value: object, what: str) -> None:
    level = [value]
    for _ in range(MAX_LEVELS):
        containers = (one for one in level if isinstance(one, (dict, list)))
        level = [
            item for one in containers for item in (one.values() if isinstance(one, dict) else one)
        ]
        if not level:
            return
    raise ToolError(f"{what} nests past the limit of {MAX_LEVELS} levels")

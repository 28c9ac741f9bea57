"""From what an agent lists under `tools` to the tools themselves."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from steadrun.errors import SetupError
from steadrun.tools.function import Tool, as_tool

ToolEntry = Callable[..., Any]


class ToolSet:
    """`nearby` holds the local names where the agent is declared, for hints written as text."""

    def __init__(self, entries: Iterable[ToolEntry], nearby: Mapping[str, Any]) -> None:
        self.entries = tuple(
            e if isinstance(e, Tool) else as_tool(e, nearby=nearby) for e in entries
        )
        """Checked, and fit to be given to another agent."""
        for name, times in Counter(tool.spec.name for tool in self.entries).items():
            if times > 1:
                raise SetupError(f"two tools are named {name!r}")

    def resolve(self) -> tuple[Tool[..., Any], ...]:
        """Return every tool. The first call may block, to ask a server what it offers."""
        return self.entries

"""From what an agent lists under `tools` to the tools themselves."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from steadrun.errors import SetupError
from steadrun.tools.capabilities import actions_of, built_in
from steadrun.tools.function import Tool, as_tool
from steadrun.tools.mcp.server import MCPServer

ToolEntry = Callable[..., Any] | str | MCPServer


class ToolSet:
    """`nearby` holds the local names where the agent is declared, for hints written as text."""

    def __init__(self, entries: Iterable[ToolEntry], nearby: Mapping[str, Any]) -> None:
        if isinstance(entries, str):
            raise SetupError(f"tools must be a list, such as [{entries!r}]")
        self.entries = tuple(
            e if isinstance(e, (Tool, str, MCPServer)) else as_tool(e, nearby=nearby)
            for e in entries
        )
        """Checked, and fit to be given to another agent."""
        self._resolved: tuple[Tool[..., Any], ...] | None = None
        # Capabilities may overlap, as "code" and "code_read" do.
        actions = {name for e in self.entries if isinstance(e, str) for name in actions_of(e)}
        _refuse_twins([*actions, *(e.spec.name for e in self.entries if isinstance(e, Tool))])

    def resolve(self) -> tuple[Tool[..., Any], ...]:
        """Return every tool. The first call may block, to ask a server what it offers."""
        if self._resolved is None:
            tools = tuple(dict.fromkeys(self._tools()))
            _refuse_twins(tool.spec.name for tool in tools)
            self._resolved = tools
        return self._resolved

    def _tools(self) -> Iterator[Tool[..., Any]]:
        for entry in self.entries:
            if isinstance(entry, str):
                yield from map(built_in, actions_of(entry))
            elif isinstance(entry, MCPServer):
                from steadrun.tools.mcp.discovery import tools_of

                yield from tools_of(entry)
            else:
                yield entry


def _refuse_twins(names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise SetupError(f"two tools are named {name!r}")

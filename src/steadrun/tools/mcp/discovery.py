"""Asking an MCP server what it offers."""

import asyncio
import re
from typing import Any

from steadrun.errors import SetupError
from steadrun.events.profile import ToolSpec
from steadrun.tools.function import Tool
from steadrun.tools.mcp.secrecy import label_of, scrubber_of
from steadrun.tools.mcp.server import MCPServer

try:
    from mcp import types
except ImportError:
    raise SetupError("MCPServer needs the mcp extra: pip install 'steadrun[mcp]'") from None

from steadrun.tools.mcp import connections
from steadrun.tools.mcp.remote import CheckedParameters, RemoteTool


def tools_of(server: MCPServer) -> list[Tool[..., Any]]:
    label = label_of(server)
    try:
        offered = connections.workers.run(_list(server)).result()
    except Exception as error:
        cause = scrubber_of(server).text(connections.cause_of(error))
        raise SetupError(f"{label} cannot be reached: {cause}") from None
    approved = () if isinstance(server.approval, bool) else server.approval
    # A misspelt name must not leave a tool without the approval that was meant for it.
    for name in (*(server.tools or ()), *server.effects, *approved):
        if name not in offered:
            raise SetupError(f"{label} has no tool {name!r}. It has: {', '.join(offered)}")
    chosen = offered if server.tools is None else dict.fromkeys(server.tools)
    return [_tool(server, offered[name]) for name in chosen]


async def _list(server: MCPServer) -> dict[str, types.Tool]:
    offered: dict[str, types.Tool] = {}
    cursor = None
    async with connections.connected(server) as client:
        async with asyncio.timeout(connections.CONNECT_SECONDS):
            while True:
                page = await client.list_tools(cursor=cursor)
                offered |= {tool.name: tool for tool in page.tools}
                if not (cursor := page.next_cursor):
                    return offered


def _tool(server: MCPServer, offered: types.Tool) -> Tool[..., Any]:
    name, approval = offered.name, server.approval
    # The server's own hints, such as "read only", are not trusted to decide what may run twice.
    spec = ToolSpec(
        name=_portable(f"{server.prefix}_{name}" if server.prefix else name),
        description=offered.description or "",
        parameters=offered.input_schema,
        effect=server.effects.get(name, server.effect),
        approval=approval if isinstance(approval, bool) else name in approval,
        timeout=server.timeout,
    )
    spec = scrubber_of(server)(spec)
    return Tool(RemoteTool(server, name).call, spec, CheckedParameters(offered.input_schema))


def _portable(name: str) -> str:
    """MCP allows names that some vendors refuse."""
    return re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", name)[:64]

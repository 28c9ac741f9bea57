"""Keeping a server's credentials out of what is recorded."""

import os
from urllib.parse import parse_qsl, urlsplit

from steadrun.events.scrub import Scrubber
from steadrun.tools.mcp.server import MCPServer


def label_of(server: MCPServer) -> str:
    """Name a server without the parts of its address that may hold a token."""
    where = server.command or urlsplit(server.url or "").netloc.rpartition("@")[2]
    return f"the MCP server {server.prefix or where}"


def scrubber_of(server: MCPServer) -> Scrubber:
    url = urlsplit(server.url or "")
    headers = server.headers.values()
    # A server that echoes a token leaves out the "Bearer" before it.
    tokens = (value.rpartition(" ")[2] for value in headers)
    in_url = (url.password or "", *(value for _, value in parse_qsl(url.query)))
    # A path is no credential, and results are full of those that a server was given.
    variables = (value for value in server.env.values() if not os.path.exists(value))
    return Scrubber([*variables, *headers, *tokens, *in_url])

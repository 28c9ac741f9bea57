"""Serving agents: over HTTP, and as the tools of an MCP server."""

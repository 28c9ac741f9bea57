"""Serving agents: over HTTP, and as the tools of an MCP server."""

from importlib import import_module
from typing import TYPE_CHECKING

from steadrun.server.callers import Caller

if TYPE_CHECKING:
    from steadrun.server.api import router

__all__ = ["Caller", "router"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The MCP server needs no FastAPI."""
        if name != "router":
            raise AttributeError(f"module 'steadrun.server' has no attribute {name!r}")
        return import_module("steadrun.server.api").router

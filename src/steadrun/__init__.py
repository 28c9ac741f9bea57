"""steadrun: a runtime for LLM agents that survive crashes.

Importing it starts nothing, and imports neither Ray nor a vendor's SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steadrun.errors import Refused, SetupError, SteadrunError, StoreError, UnknownRun
    from steadrun.events.base import Record
    from steadrun.events.profile import Budget
    from steadrun.projections.result import Result
    from steadrun.runtime.agent import Agent
    from steadrun.runtime.handle import RunHandle
    from steadrun.runtime.hooks import Hooks
    from steadrun.runtime.runtime import Runtime
    from steadrun.runtime.text import TextDelta
    from steadrun.tools.context import ToolContext
    from steadrun.tools.function import tool

__all__ = [
    "Agent",
    "Budget",
    "Hooks",
    "Record",
    "Refused",
    "Result",
    "RunHandle",
    "Runtime",
    "SetupError",
    "SteadrunError",
    "StoreError",
    "TextDelta",
    "ToolContext",
    "UnknownRun",
    "tool",
]

# Imported on first use, so that each kind of actor loads only the folders that it needs.
_HOMES = {
    "Agent": "steadrun.runtime.agent",
    "Budget": "steadrun.events.profile",
    "Hooks": "steadrun.runtime.hooks",
    "Record": "steadrun.events.base",
    "Refused": "steadrun.errors",
    "Result": "steadrun.projections.result",
    "RunHandle": "steadrun.runtime.handle",
    "Runtime": "steadrun.runtime.runtime",
    "SetupError": "steadrun.errors",
    "SteadrunError": "steadrun.errors",
    "StoreError": "steadrun.errors",
    "TextDelta": "steadrun.runtime.text",
    "ToolContext": "steadrun.tools.context",
    "UnknownRun": "steadrun.errors",
    "tool": "steadrun.tools.function",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'steadrun' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__

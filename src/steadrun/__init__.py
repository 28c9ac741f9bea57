"""steadrun: a runtime for LLM agents that survive crashes.

Importing it starts nothing, and imports neither Ray nor a vendor's SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from steadrun.garbage import collector_paused

if TYPE_CHECKING:
    from steadrun.errors import (
        InDoubt,
        Refused,
        SetupError,
        SteadrunError,
        StepFailed,
        StoreError,
        UnknownRun,
    )
    from steadrun.events.base import Record
    from steadrun.events.files import File
    from steadrun.events.spending import Budget
    from steadrun.profiles.blueprint import handoff
    from steadrun.profiles.hooks import Hooks
    from steadrun.profiles.policies import Policy, Quality, RunFacts, Safety, Sandbox
    from steadrun.profiles.strategies import (
        Adaptive,
        FanOut,
        Item,
        Pipeline,
        Plan,
        Single,
        Stage,
        StageResult,
        Verdict,
    )
    from steadrun.projections.result import Result
    from steadrun.runtime.agent import Agent
    from steadrun.runtime.handle import RunHandle
    from steadrun.runtime.runtime import Runtime
    from steadrun.scheduler.text import TextDelta
    from steadrun.tools.context import ToolContext
    from steadrun.tools.function import tool
    from steadrun.tools.mcp.server import MCPServer
    from steadrun.workflows.definition import Workflow, workflow
    from steadrun.workflows.run import Run

__all__ = [
    "Adaptive",
    "Agent",
    "Budget",
    "FanOut",
    "File",
    "Hooks",
    "InDoubt",
    "Item",
    "MCPServer",
    "Pipeline",
    "Plan",
    "Policy",
    "Quality",
    "Record",
    "Refused",
    "Result",
    "Run",
    "RunFacts",
    "RunHandle",
    "Runtime",
    "Safety",
    "Sandbox",
    "SetupError",
    "Single",
    "Stage",
    "StageResult",
    "SteadrunError",
    "StepFailed",
    "StoreError",
    "TextDelta",
    "ToolContext",
    "UnknownRun",
    "Verdict",
    "Workflow",
    "handoff",
    "tool",
    "workflow",
]

# Imported on first use, so that each kind of actor loads only the folders that it needs.
_HOMES = {
    "MCPServer": "steadrun.tools.mcp.server",
    "Safety": "steadrun.profiles.policies",
    "Sandbox": "steadrun.profiles.policies",
    "RunFacts": "steadrun.profiles.policies",
    "Quality": "steadrun.profiles.policies",
    "Policy": "steadrun.profiles.policies",
    "Verdict": "steadrun.profiles.strategies",
    "StageResult": "steadrun.profiles.strategies",
    "Stage": "steadrun.profiles.strategies",
    "Single": "steadrun.profiles.strategies",
    "Plan": "steadrun.profiles.strategies",
    "Pipeline": "steadrun.profiles.strategies",
    "Item": "steadrun.profiles.strategies",
    "FanOut": "steadrun.profiles.strategies",
    "Adaptive": "steadrun.profiles.strategies",
    "Agent": "steadrun.runtime.agent",
    "Budget": "steadrun.events.spending",
    "File": "steadrun.events.files",
    "Hooks": "steadrun.profiles.hooks",
    "InDoubt": "steadrun.errors",
    "Record": "steadrun.events.base",
    "Refused": "steadrun.errors",
    "Result": "steadrun.projections.result",
    "RunHandle": "steadrun.runtime.handle",
    "Runtime": "steadrun.runtime.runtime",
    "SetupError": "steadrun.errors",
    "SteadrunError": "steadrun.errors",
    "StoreError": "steadrun.errors",
    "TextDelta": "steadrun.scheduler.text",
    "ToolContext": "steadrun.tools.context",
    "UnknownRun": "steadrun.errors",
    "tool": "steadrun.tools.function",
    "handoff": "steadrun.profiles.blueprint",
    "Run": "steadrun.workflows.run",
    "StepFailed": "steadrun.errors",
    "Workflow": "steadrun.workflows.definition",
    "workflow": "steadrun.workflows.definition",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'steadrun' has no attribute {name!r}")
        with collector_paused():
            return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__

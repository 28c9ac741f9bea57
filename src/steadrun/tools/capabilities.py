"""The built-in tools by name. A family's module is imported when an agent first needs it."""

from difflib import get_close_matches
from importlib import import_module
from typing import Any

from steadrun.errors import SetupError
from steadrun.tools.function import Tool

FAMILIES: dict[str, tuple[str, tuple[str, ...]]] = {
    "code": (
        "tools.code.actions",
        ("search", "read", "outline", "structure", "write", "edit", "delete", "move"),
    ),
    "terminal": ("tools.terminal.actions", ("exec",)),
    "memory": (
        "tools.memory",
        ("save", "recall", "forget", "note_finding", "get_previous_evidence"),
    ),
    "graph": ("knowledge.graph.actions", ("overview", "query")),
    "knowledge": ("knowledge.actions", ("prime", "search", "detail", "submit", "manage")),
    "evidence": ("knowledge.evidence", ("get", "search")),
    "meta": ("tools.meta", ("tools", "plan", "review", "output")),
    "tool": ("authored.actions", ("search", "wizard", "install", "verify")),
    "http": ("tools.web.actions", ("fetch",)),
    "user": ("tools.questions", ("ask",)),
}

_MODULES = {
    f"{family}_{action}": module
    for family, (module, actions) in FAMILIES.items()
    for action in actions
}


def actions_of(capability: str) -> tuple[str, ...]:
    """Return the names of the tools that a family, or a single action, allows."""
    if capability in FAMILIES:
        return tuple(f"{capability}_{action}" for action in FAMILIES[capability][1])
    if capability in _MODULES:
        return (capability,)
    (nearest,) = get_close_matches(capability.lower(), [*FAMILIES, *_MODULES], n=1, cutoff=0)
    raise SetupError(f"there is no built-in tool {capability!r}. Did you mean {nearest!r}?")


def built_in(action: str) -> Tool[..., Any]:
    found: Tool[..., Any] = getattr(import_module(f"steadrun.{_MODULES[action]}"), action)
    return found

"""Knowledge of the codebase in the working directory: domain runs, and the recipes they make."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steadrun.events.knowledge import Citation, Draft, RecipeManaged
    from steadrun.knowledge.api import Knowledge
    from steadrun.knowledge.backends import Backends, CodeGraph, KnowledgeStore, ProjectFacts
    from steadrun.knowledge.recipes import Recipe

__all__ = [
    "Backends",
    "Citation",
    "CodeGraph",
    "Draft",
    "Knowledge",
    "KnowledgeStore",
    "ProjectFacts",
    "Recipe",
    "RecipeManaged",
]

# Imported on first use, so that an actor which runs a tool of this folder loads no runtime.
_HOMES = {
    **dict.fromkeys(["Citation", "Draft", "RecipeManaged"], "steadrun.events.knowledge"),
    "Knowledge": "steadrun.knowledge.api",
    "Recipe": "steadrun.knowledge.recipes",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'steadrun.knowledge' has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, "steadrun.knowledge.backends")), name)

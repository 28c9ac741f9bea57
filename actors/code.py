"""The part of an agent that the log does not hold, and how it travels to an actor."""

import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import cloudpickle

from steadrun.errors import SetupError, explain
from steadrun.events.transcript import digest_of
from steadrun.providers.scripted import ScriptedModel
from steadrun.tools.function import FILE_MODULES, Tool

_loading: ContextVar[str | None] = ContextVar("loading", default=None)


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Mark the import of a user's code, which must not start runs of its own."""
    token = _loading.set(what)
    try:
        yield
    finally:
        _loading.reset(token)


def refuse_while_loading() -> None:
    if what := _loading.get():
        raise SetupError(
            f'{what} starts a run when it is imported: put that under `if __name__ == "__main__":`'
        )


@dataclass(frozen=True)
class Code:
    tools: tuple[Tool[..., Any], ...] = ()
    resources: Callable[[], Any] | None = None
    script: ScriptedModel | None = None

    @property
    def resources_key(self) -> Hashable:
        return self.resources


@dataclass(frozen=True)
class Parcel:
    """Code as bytes. It passes through the supervisor unopened, and is never stored."""

    pickled: bytes
    resources_key: Hashable

    def open(self) -> Code:
        with loading("the agent's module"):
            code: Code = cloudpickle.loads(self.pickled)
        return code


def pack(code: Code) -> Parcel:
    for name, module in list(sys.modules.items()):
        if name.startswith(FILE_MODULES):
            cloudpickle.register_pickle_by_value(module)
    try:
        return Parcel(cloudpickle.dumps(code), digest_of(cloudpickle.dumps(code.resources)))
    except Exception as error:
        raise SetupError(
            f"{_culprit(code)} cannot be sent to an actor ({explain(error)}): open connections "
            "inside Agent(resources=factory), and reach them through ToolContext"
        ) from None


def _culprit(code: Code) -> str:
    parts: dict[str, object] = {f"tool {tool.spec.name!r}": tool for tool in code.tools}
    for name, part in {**parts, "the resources factory": code.resources}.items():
        try:
            cloudpickle.dumps(part)
        except Exception:
            return name
    return "the scripted model"

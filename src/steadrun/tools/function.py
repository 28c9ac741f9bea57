"""`@tool`: a Python function that a model may call."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from pkgutil import resolve_name
from typing import Any, Generic, ParamSpec, TypeVar, overload

import docstring_parser
from pydantic import ValidationError

from steadrun.errors import SetupError, explain
from steadrun.events.profile import Effect, ToolSpec
from steadrun.tools.parameters import Parameters, parameters_of

P = ParamSpec("P")
R = TypeVar("R")

Approval = bool | Callable[[Any, Any], Any]

FILE_MODULES = "_steadrun_file_"
"""Starts the name of a module loaded from a path, which no other process can import."""

_OPTIONS = {"effect", "approval", "timeout", "retries", "undo", "final", "name", "description"}


class Tool(Generic[P, R]):
    """Calling it calls the function, so the function's own tests still work."""

    undo: "Tool[..., Any] | None" = None
    rule: Callable[..., Any] | None = None
    """Says of each call whether it needs approval."""

    def __init__(self, function: Callable[P, R], spec: ToolSpec, parameters: Parameters) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.spec, self.parameters = function, spec, parameters

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        if instance is None:
            return self
        bound = Tool(self.function.__get__(instance), self.spec, self.parameters)
        bound.rule = self.rule
        if self.undo and "self" in inspect.signature(self.undo.function).parameters:
            bound.undo = self.undo.__get__(instance)
        else:
            bound.undo = self.undo
        return bound

    def __repr__(self) -> str:
        return f"<tool {self.spec.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # By name where possible, so that the tool shares its module's state in the actor.
        module, name = self.__module__, getattr(self, "__qualname__", "")
        importable = module != "__main__" and not module.startswith(FILE_MODULES)
        if importable and getattr(sys.modules.get(module), name, None) is self:
            return resolve_name, (f"{module}:{name}",)
        return (
            Tool,
            (self.function, self.spec, self.parameters),
            {"undo": self.undo, "rule": self.rule},
        )


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    effect: Effect = "write",
    approval: Approval = False,
    timeout: float | None = None,
    retries: int = 0,
    undo: Callable[..., Any] | None = None,
    final: bool = False,
    name: str | None = None,
    description: str | None = None,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    effect: Effect = "write",
    approval: Approval = False,
    timeout: float | None = None,
    retries: int = 0,
    undo: Callable[..., Any] | None = None,
    final: bool = False,
    name: str | None = None,
    description: str | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function a tool. Its schema comes from its hints and its docstring.

    `effect` says what happens if a crash interrupts it: a `read` runs again, an `idempotent` one
    runs again with the same key, and a `write` waits for a person. `retries` is for a failure of
    the first two. In a workflow that fails or is cancelled, `undo` takes the call back. The result
    of a `final` tool is the run's answer.
    """
    nearby = dict(sys._getframe(1).f_locals)
    if unknown := options.keys() - _OPTIONS:
        raise SetupError(f"tool() has no option {min(unknown)!r}")

    def describe(function: Callable[..., Any]) -> Tool[..., Any]:
        return as_tool(function, nearby=nearby, **options)

    return describe if function is None else describe(function)


def as_tool(
    function: Callable[..., Any], /, *, nearby: Mapping[str, Any], **options: Any
) -> Tool[..., Any]:
    if isinstance(function, Tool):
        options = {
            **function.spec.model_dump(exclude={"parameters"}),
            "undo": function.undo,
            "approval": function.rule or function.spec.approval,
            **options,
        }
        function = function.function
    if not callable(function):
        raise SetupError(f"a tool must be a function, not {function!r}")
    source = function.func if isinstance(function, partial) else function
    name = options.pop("name", None) or getattr(source, "__name__", type(source).__name__)
    try:
        inspect.signature(function)
    except (TypeError, ValueError):
        raise SetupError(f"tool {name!r} has no signature: wrap it in a function") from None
    undo = options.pop("undo", None)
    if rule := options["approval"] if callable(options.get("approval")) else None:
        options |= {"approval": False, "screened": True}
    docstring = docstring_parser.parse(_docstring_of(source))
    description = options.pop("description", None) or (docstring.description or "").strip()
    described = {entry.arg_name: entry.description for entry in docstring.params}
    parameters = parameters_of(_as_the_model_sees(function), name, described, nearby)
    try:
        spec = ToolSpec(
            name=name, description=description, parameters=parameters.schema(), **options
        )
    except ValidationError as error:
        raise SetupError(f"tool {name!r}: {explain(error)}") from None
    made = Tool(function, spec, parameters)
    made.rule = rule
    made.undo = None if undo is None else _undo_of(spec, undo, nearby)
    return made


def _undo_of(spec: ToolSpec, undo: Callable[..., Any], nearby: Mapping[str, Any]) -> Tool[..., Any]:
    found = undo if isinstance(undo, Tool) else as_tool(undo, nearby=nearby)
    ours, theirs = (sorted(one.parameters.get("properties", ())) for one in (spec, found.spec))
    if ours != theirs:
        raise SetupError(
            f"tool {spec.name!r}: its undo gets the same arguments, {ours}, but takes {theirs}"
        )
    return found


def _docstring_of(source: Callable[..., Any]) -> str:
    """An object's `__call__` says what calling it does. A class may leave that to `__init__`."""
    if inspect.isroutine(source) or hasattr(source, "__wrapped__"):
        return inspect.getdoc(source) or ""
    kind = source if isinstance(source, type) else type(source)
    method = getattr(kind, "__init__" if kind is source else "__call__")
    is_own = inspect.isfunction(method) and not method.__module__.startswith("pydantic")
    own, general = (method.__doc__ if is_own else None), kind.__doc__
    return inspect.cleandoc((general or own if kind is source else own or general) or "")


def _as_the_model_sees(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method is decorated before it is bound, and its `self` is no argument of the model's."""
    first = next(iter(inspect.signature(function).parameters), None)
    return partial(function, None) if inspect.isfunction(function) and first == "self" else function

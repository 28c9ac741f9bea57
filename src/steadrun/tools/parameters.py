"""A function's parameters: their JSON Schema, and a model's arguments turned into Python's."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PydanticUserError,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from steadrun.errors import SetupError, explain
from steadrun.events.files import File
from steadrun.tools.arguments import agrees, as_json, exact_of, same_json
from steadrun.tools.context import ToolContext
from steadrun.tools.mending import mended
from steadrun.tools.typed_dicts import usable

AsList = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Takes one text where a list is wanted."""


_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, at a cost in tokens."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True)
class Parameter:
    name: str
    hint: Any
    default: Any
    """`...` if there is none."""
    positional: bool
    description: str | None

    @property
    def is_context(self) -> bool:
        is_union = get_origin(self.hint) in (Union, UnionType, Annotated)
        return self.hint is ToolContext or (is_union and ToolContext in get_args(self.hint))


class Parameters:
    def __init__(self, parameters: tuple[Parameter, ...]) -> None:
        self._parameters = parameters

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self._parameters,)

    @cached_property
    def _model(self) -> type[BaseModel]:
        # Numbered fields under aliases, since a parameter may be called `schema` or `_id`.
        fields: dict[str, Any] = {
            f"p{index}": (Annotated[parameter.hint, _naming(parameter)], parameter.default)
            for index, parameter in enumerate(self._parameters)
            if not parameter.is_context
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model("Arguments", __config__=config, **fields)

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return self.schema()

    def _valid(self, arguments: Mapping[str, Any]) -> BaseModel:
        try:
            return self._model.model_validate_json(to_json(arguments))
        except ValidationError:
            if same_json(meant := mended(dict(arguments), self._schema), arguments):
                raise
        return self._model.model_validate_json(to_json(meant))

    def schema(self) -> dict[str, Any]:
        schema = self._model.model_json_schema(schema_generator=_Untitled)
        del schema["title"]
        return schema

    def bind(
        self, arguments: Mapping[str, Any], context: ToolContext | None
    ) -> tuple[list[Any], dict[str, Any]]:
        """Return the function's positional and keyword arguments, or raise ValidationError."""
        return self._bound(self._valid(arguments), context)

    def exact(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the function would get: as JSON values, but for its decimals."""
        return exact_of(self._valid(arguments))

    def bind_as_judged(
        self, arguments: Mapping[str, Any], judged: Mapping[str, Any], context: ToolContext
    ) -> tuple[list[Any], dict[str, Any]]:
        """A default may be a clock's reading, and a deploy may have changed it since."""
        for given in (arguments, {**judged, **arguments}, judged):
            with suppress(ValidationError):
                valid = self._valid(given)
                if agrees(context._scrub.data(as_json(exact_of(valid))), judged):
                    return self._bound(valid, context)
        raise SetupError("it was not run: it would no longer get the arguments that were judged.")

    def _bound(
        self, valid: BaseModel, context: ToolContext | None
    ) -> tuple[list[Any], dict[str, Any]]:
        positional, keywords = [], {}
        for index, parameter in enumerate(self._parameters):
            value = context if parameter.is_context else getattr(valid, f"p{index}")
            if parameter.positional:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        return positional, keywords


def _naming(parameter: Parameter) -> Any:
    described = isinstance(parameter.default, FieldInfo) and parameter.default.description
    description = _annotation_in(parameter.hint) or parameter.description
    if description and not described:
        return Field(alias=parameter.name, description=description)
    return Field(alias=parameter.name)


def _annotation_in(hint: Any) -> str | None:
    """The text in `Annotated[int, "text"]`, or in a `Doc`, also inside an optional hint."""
    if get_origin(hint) in (Union, UnionType):
        return next(filter(None, map(_annotation_in, get_args(hint))), None)
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    texts = (getattr(note, "documentation", note) for note in notes)
    return next((text for text in texts if isinstance(text, str)), None)


def parameters_of(
    function: Callable[..., Any],
    tool: str,
    descriptions: Mapping[str, str | None],
    nearby: Mapping[str, Any],
) -> Parameters:
    """`nearby` holds the local names where the tool is declared, for hints written as text."""
    fixed = function.keywords if isinstance(function, partial) else {}
    source = inspect.unwrap(function.func if isinstance(function, partial) else function)
    module = sys.modules.get(getattr(source, "__module__", None) or "")
    if not (inspect.isroutine(source) or isinstance(source, type)):
        source = type(source).__call__
    scope = getattr(source, "__globals__", vars(module) if module else {})
    found = []
    declarations = inspect.signature(function).parameters
    named = [name for name, it in declarations.items() if it.kind not in _VARIADIC]
    for name, declared in declarations.items():
        # Beside named parameters, `*args` and `**kwargs` are left empty.
        if name in fixed or (named and name not in named):
            continue
        problem = f"tool {tool!r}: parameter {name!r}"
        if not named:
            raise SetupError(f"{problem} cannot be described to a model: name each parameter")
        written = Any if declared.annotation is declared.empty else declared.annotation
        holder = SimpleNamespace(__annotations__={name: written})
        try:
            hint = get_type_hints(holder, scope, {**nearby, **scope}, include_extras=True)[name]
            hint = usable(hint)
        except Exception as error:
            raise SetupError(
                f"{problem} has a hint that does not resolve ({explain(error)})"
            ) from None
        default = ... if declared.default is declared.empty else declared.default
        if isinstance(source, type):
            default = _field_default(source, name, default)
        if File in (hint, *get_args(hint)):
            raise SetupError(f"{problem} is a File: a tool finds those in ToolContext.attachments")
        positional = declared.kind is declared.POSITIONAL_ONLY
        found.append(Parameter(name, hint, default, positional, descriptions.get(name)))
        try:
            Parameters((found[-1],)).schema()
        except PydanticUserError as error:
            if error.code == "typed-dict-version":
                raise SetupError(f"{problem}: {error.message}") from None
            raise SetupError(f"{problem} has a type that JSON cannot carry: {hint!r}") from None
    return Parameters(tuple(found))


def _field_default(kind: type, name: str, shown: Any) -> Any:
    """A class's signature shows only a marker where a field's default is made by a function."""
    if issubclass(kind, BaseModel) and (field := kind.model_fields.get(name)):
        if field.default_factory:
            return Field(default_factory=field.default_factory, description=field.description)
        return Field(shown, description=field.description)
    factory = getattr(getattr(kind, "__dataclass_fields__", {}).get(name), "default_factory", None)
    return Field(default_factory=factory) if callable(factory) else shown

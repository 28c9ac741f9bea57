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
from steadrun.tools.arguments import agrees, as_json, exact_of
from steadrun.tools.context import ToolContext

AsList = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Takes one text where a list is wanted."""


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

    def schema(self) -> dict[str, Any]:
        schema = self._model.model_json_schema(schema_generator=_Untitled)
        del schema["title"]
        return schema

    def bind(
        self, arguments: Mapping[str, Any], context: ToolContext | None
    ) -> tuple[list[Any], dict[str, Any]]:
        """Return the function's positional and keyword arguments, or raise ValidationError."""
        return self._bound(self._model.model_validate_json(to_json(arguments)), context)

    def exact(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the function would get: as JSON values, but for its decimals."""
        return exact_of(self._model.model_validate_json(to_json(arguments)))

    def bind_as_judged(
        self, arguments: Mapping[str, Any], judged: Mapping[str, Any], context: ToolContext
    ) -> tuple[list[Any], dict[str, Any]]:
        """A default may be a clock's reading, and a deploy may have changed it since."""
        for given in (arguments, {**judged, **arguments}, judged):
            with suppress(ValidationError):
                valid = self._model.model_validate_json(to_json(given))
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
    if parameter.description and not described:
        return Field(alias=parameter.name, description=parameter.description)
    return Field(alias=parameter.name)


def parameters_of(
    function: Callable[..., Any],
    tool: str,
    descriptions: Mapping[str, str | None],
    nearby: Mapping[str, Any],
) -> Parameters:
    """`nearby` holds the local names where the tool is declared, for hints written as text."""
    fixed = function.keywords if isinstance(function, partial) else {}
    source = inspect.unwrap(function.func if isinstance(function, partial) else function)
    module = sys.modules.get(source.__module__)
    scope = getattr(source, "__globals__", vars(module) if module else {})
    found = []
    for name, declared in inspect.signature(function).parameters.items():
        if name in fixed:
            continue
        problem = f"tool {tool!r}: parameter {name!r}"
        if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            raise SetupError(f"{problem} cannot be described to a model: name each parameter")
        written = Any if declared.annotation is declared.empty else declared.annotation
        holder = SimpleNamespace(__annotations__={name: written})
        try:
            hint = get_type_hints(holder, scope, {**nearby, **scope}, include_extras=True)[name]
        except Exception as error:
            raise SetupError(
                f"{problem} has a hint that does not resolve ({explain(error)})"
            ) from None
        default = ... if declared.default is declared.empty else declared.default
        positional = declared.kind is declared.POSITIONAL_ONLY
        found.append(Parameter(name, hint, default, positional, descriptions.get(name)))
        try:
            Parameters((found[-1],)).schema()
        except PydanticUserError as error:
            if error.code == "typed-dict-version":
                raise SetupError(f"{problem}: {error.message}") from None
            raise SetupError(f"{problem} has a type that JSON cannot carry: {hint!r}") from None
    return Parameters(tuple(found))

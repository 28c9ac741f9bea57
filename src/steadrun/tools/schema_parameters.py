"""Parameters that are known only by their JSON Schema."""

import re
from collections.abc import Mapping
from typing import Any

from steadrun.tools.context import ToolContext
from steadrun.tools.parameters import Parameters


class SchemaParameters(Parameters):
    """The function takes them whole, then a context. Whatever it calls applies the defaults."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._schema,)

    def schema(self) -> dict[str, Any]:
        return self._schema

    def bind(
        self, arguments: Mapping[str, Any], context: ToolContext | None
    ) -> tuple[list[Any], dict[str, Any]]:
        return [dict(arguments), context], {}

    def exact(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        self.bind(arguments, None)
        return dict(_with_defaults(dict(arguments), self._schema, self._schema))

    def bind_as_judged(
        self, arguments: Mapping[str, Any], judged: Mapping[str, Any], context: ToolContext
    ) -> tuple[list[Any], dict[str, Any]]:
        return self.bind(arguments, context)


def _with_defaults(value: Any, schema: Any, root: Mapping[str, Any]) -> Any:
    if not isinstance(schema, dict):
        return value
    if found := re.fullmatch(r"#/(\$defs|definitions)/([^/]+)", str(schema.get("$ref"))):
        schema = root.get(found[1], {}).get(found[2], {})
    if isinstance(value, list):
        return [_with_defaults(item, schema.get("items"), root) for item in value]
    if not isinstance(value, dict):
        return value
    declared = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    fields = {name: it for name, it in declared.items() if isinstance(it, dict)}
    omitted = {
        name: it["default"] for name, it in fields.items() if "default" in it and name not in value
    }
    return {
        name: _with_defaults(it, fields.get(name), root) for name, it in value.items()
    } | omitted

"""The values that pass along a flow's edges, and how a model node's request is made of them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import JsonValue
from pydantic_core import from_json

from steadrun.events.profile import OutputSpec
from steadrun.events.strategies import FlowSpec, PortType
from steadrun.events.tree import Role

MAX_PACKET_CHARACTERS = 2_000_000
WRAPPER = "value"
"""Vendors answer only with objects, so any other shape is asked for inside one."""

MAX_ITEMS = 100
PLACEHOLDER = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")
OWN_PORTS = ("system", "prompt", "schema")
"""A model node's other ports are those that its template names."""

Values = Mapping[str, JsonValue]


class Unfit(Exception):
    """A value that a node cannot take. The message says why."""


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def coerced(value: JsonValue, to: PortType, where: str) -> JsonValue:
    if isinstance(value, str) and len(value) > MAX_PACKET_CHARACTERS:
        raise Unfit(f"{where} is over the limit of {MAX_PACKET_CHARACTERS:,} characters")
    if to == "text":
        return as_text(value)
    if to == "image" and not isinstance(value, str):
        raise Unfit(f"{where} is data, and not an image's path or URL")
    if to != "json" or not isinstance(value, str):
        return value
    try:
        parsed: JsonValue = from_json(value.encode(errors="replace"), allow_inf_nan=False)
    except ValueError as error:
        raise Unfit(f"{where} is not valid JSON: {error}") from None
    return parsed


def inputs_in(prompt: str, flow: FlowSpec) -> Values:
    """A prompt is a JSON object of inputs by node, or else the text of the first input."""
    names = [node.id for node in flow.nodes if node.action == "input"]
    try:
        given = coerced(prompt, "json", "the prompt")
    except Unfit:
        given = None
    if isinstance(given, dict) and given.keys() <= set(names):
        return given
    return dict.fromkeys(names[:1], prompt)


def schema_in(value: JsonValue, where: str) -> dict[str, Any] | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if not isinstance(schema := coerced(value, "json", where), dict):
        raise Unfit(f"{where} must be a JSON Schema, which is an object")
    if fault := _fault_in_schema(json.dumps(schema)):
        raise Unfit(f"{where} is not a JSON Schema: {fault}")
    return schema


@lru_cache(256)  # Every decision looks again at each node that is ready.
def _fault_in_schema(text: str) -> str | None:
    import jsonschema

    try:
        jsonschema.Draft202012Validator.check_schema(json.loads(text))
    except jsonschema.SchemaError as error:
        return error.message
    return None


def placeholders_in(template: str) -> set[str]:
    return {name.lower() for name in PLACEHOLDER.findall(template)}


def field_of(value: JsonValue, path: JsonValue) -> JsonValue:
    """`path` is like `customer.emails.0`, and without one this is the value itself."""
    for key in as_text(path).split(".") if path else ():
        value = coerced(value, "json", f"what should hold {key!r}")
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            raise Unfit(f"its input has no field {path!r}")
    return value


def items_of(value: JsonValue) -> list[JsonValue]:
    """A list, an object that holds just one, or else a text's paragraphs or lines."""
    with suppress(Unfit):
        parsed = coerced(value, "json", "")
        value = parsed if isinstance(parsed, (list, dict)) else value
    if isinstance(value, str):
        text = value.replace("\r\n", "\n").strip("\ufeff \t\n")
        parts = re.split(r"\n\s*\n", text)
        parts = parts if len(parts) > 1 else text.split("\n")
        value = [re.sub(r"^(?:[-*•]|\d+[.)])\s+", "", it.strip()) for it in parts if it.strip()]
    if isinstance(value, dict):
        lists = [inner for inner in value.values() if isinstance(inner, list)]
        value = lists[0] if len(lists) == 1 else None
    if not isinstance(value, list):
        raise Unfit("its input is no list: name the list with `field`")
    if len(value) > MAX_ITEMS:
        raise Unfit(f"its {len(value):,} items are over the limit of {MAX_ITEMS}")
    return value


def passes(value: JsonValue, test: JsonValue, wanted: JsonValue) -> bool:
    if test in ("above", "below"):
        left, right = number_in(value, "its input"), number_in(wanted, "its value")
        return left > right if test == "above" else left < right
    if test == "contains":
        return _bare(wanted) in _bare(value)
    with suppress(Unfit):
        return number_in(value, "") == number_in(wanted, "")
    return _bare(value) == _bare(wanted)


def number_in(value: JsonValue, where: str) -> float:
    if not re.fullmatch(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?", text := as_text(value).strip()):
        raise Unfit(f"{where} is not a number: {text[:60]!r}")
    return float(text)


def _bare(value: JsonValue) -> str:
    """Without what a model may put round a label."""
    return as_text(value).strip(" \t\r\n.!\"'*`").casefold()


def request_of(config: Values, ports: Values) -> tuple[str, Role]:
    """A port wins over the config, except that a template may say where the prompt goes."""
    template, prompt = as_text(config.get("prompt_template") or ""), ports.get("prompt")
    known = dict.fromkeys(("prompt", "input"), ports.get("prompt", ""))
    known |= {name.lower(): value for name, value in ports.items() if name not in OWN_PORTS}
    if prompt is None or known.keys() & placeholders_in(template):
        prompt = PLACEHOLDER.sub(lambda it: as_text(known.get(it[1].lower(), it[0])), template)
    if not as_text(prompt).strip():
        raise Unfit("its prompt is empty")
    schema = schema_in(ports.get("schema") or config.get("output_schema"), "its schema")
    if schema is None and config.get("json_output"):
        schema = {"type": "object"}
    system = as_text(ports.get("system") or config.get("system_prompt") or "")
    return as_text(prompt), Role(instructions=system, output=_shape(schema) if schema else None)


def _shape(schema: dict[str, Any]) -> OutputSpec:
    if schema.get("type") == "object" or "properties" in schema:
        return OutputSpec(name="Output", json_schema={"type": "object", **schema})
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    outer = {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER]}
    shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return OutputSpec(name=WRAPPER, json_schema=outer | shared)


def unwrapped(value: JsonValue, role: Role | None) -> JsonValue:
    wrapped = role and role.output and role.output.name == WRAPPER
    return value[WRAPPER] if wrapped and isinstance(value, dict) else value

"""What the bodies of all requests have in common."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json, to_json

from steadrun.events.messages import ToolCall
from steadrun.events.profile import ToolSpec
from steadrun.events.request import ModelRequest
from steadrun.providers.cards import Card
from steadrun.providers.vendors import Api, vendor_of

BLANK = "(empty)"
"""Stands in for blank text, where a vendor refuses that."""


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def body_of(options: Mapping[str, Any], key: str, items: Iterable[bytes]) -> bytes:
    """Join options, without those that are None, and a list of items that are JSON already."""
    head = to_json(given(**options))
    return b'%b,"%b":[%b]}' % (head[:-1], key.encode(), b",".join(filter(None, items)))


def items_json(items: list[dict[str, Any]]) -> bytes:
    """Encode a piece of a list."""
    return to_json(items)[1:-1]


def declaration(spec: ToolSpec, schema_key: str = "parameters") -> dict[str, Any]:
    return {"name": spec.name, "description": spec.description, schema_key: spec.parameters}


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Servers refuse a history with broken arguments, even those that their own model wrote."""
    try:
        arguments = from_json(call.arguments, allow_inf_nan=False)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def arguments_text(call: ToolCall) -> str:
    return call.arguments if arguments_of(call) else "{}"


def json_text(value: object) -> str:
    """Some servers send JSON as text, and others as a value."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def as_named(options: Mapping[str, Any], request: ModelRequest, card: Card) -> dict[str, Any]:
    """Give options this server's names for them, and add what the agent has for it alone."""
    names = ((card.parameters.get(name, name), value) for name, value in options.items())
    return with_extra({name: value for name, value in names if name}, request)


def with_extra(body: dict[str, Any], request: ModelRequest) -> dict[str, Any]:
    extra = request.preamble.sampling.extra
    return _merged(body, extra.get(vendor_of(request.model), {})) if extra else body


def _merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(body)
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(body.get(name), dict):
            value = _merged(body[name], value)
        elif name == "tools" and isinstance(value, list):
            value = [*(body.get(name) or ()), *value]  # A server's own join the agent's.
        merged[name] = value
    return merged


def maker_of(model: str, api: Api) -> str:
    """Names the only reader of a reply's own parts: one endpoint, in one protocol."""
    vendor = vendor_of(model)
    return vendor if api in (vendor, "openai-chat") else f"{vendor}/{api}"


def cost_of(usage: dict[str, Any]) -> float | None:
    """What the server says that it charged, in US dollars."""
    cost = usage.get("cost", usage.get("estimated_cost"))
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    if isinstance(ticks := usage.get("cost_in_usd_ticks"), int):
        cost = ticks / 1e10
    if not isinstance(cost, (int, float)) or not 0 <= cost < float("inf"):
        return None
    # With the user's own key for the model's host, a gateway's cost is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
    return float(cost + (upstream or 0) if usage.get("is_byok") else cost)


def output_of(usage: dict[str, Any], read: str, written: str) -> int:
    """Some servers count reasoning apart from the output. It is billed as output all the same."""
    output, total = usage.get(written) or 0, usage.get("total_tokens") or 0
    reasoning = (usage.get(f"{written}_details") or {}).get("reasoning_tokens") or 0
    apart = reasoning if reasoning > output else 0
    return int(max(output + apart, total - usage[read] if usage.get(read) else 0))

"""An API's OpenAPI document, cut down to what one request needs."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

MAX_YAML_CHARACTERS = 500_000
METHODS = ("get", "head", "post", "put", "patch", "delete")
_GENERAL = ("info", "servers", "host", "basePath", "security", "securityDefinitions")


def contract_in(text: str) -> dict[str, Any] | None:
    try:
        document = json.loads(text) if text.lstrip().startswith("{") else _yaml(text)
    except (ValueError, yaml.YAMLError, RecursionError):
        return None
    is_one = isinstance(document, dict) and document.keys() & {"openapi", "swagger"}
    return document if is_one and isinstance(document.get("paths"), dict) else None


def _yaml(text: str) -> Any:
    if len(text) > MAX_YAML_CHARACTERS or not re.search(r"^(openapi|swagger):", text, re.MULTILINE):
        return None
    # A few aliases can stand for more than memory holds.
    if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.SafeLoader)):
        return None
    return yaml.safe_load(text)


def digest(contract: dict[str, Any], request: str, room: int) -> str:
    """Return its terms, then the operations nearest to the request, with what they refer to."""
    general = {key: contract[key] for key in _GENERAL if key in contract}
    general["securitySchemes"] = _at(contract, "#/components/securitySchemes")
    lines, told = [_json(general)[: room // 4]], set[str]()
    terms = set(re.findall(r"\w{3,}", request.casefold()))
    operations = sorted(
        _operations(contract), key=lambda line: -sum(term in line.casefold() for term in terms)
    )
    room -= len(lines[0])
    while operations and room > 0:
        unread = [operations.pop(0)]
        while unread and room > 0:
            lines.append(line := unread.pop(0)[:room])
            room -= len(line) + 1
            for reference in re.findall(r'"\$ref": "(#/[^"]+)"', line):
                if reference not in told:
                    told.add(reference)
                    unread.append(f"{reference} {_json(_at(contract, reference))}")
    return "\n".join(lines + [f"[{len(operations)} more operations]"] * bool(operations))


def _operations(contract: dict[str, Any]) -> Iterator[str]:
    for path, item in contract["paths"].items():
        for method in METHODS:
            if isinstance(item, dict) and method in item:
                shared = f" {_json(item['parameters'])}" if "parameters" in item else ""
                yield f"{method.upper()} {path}{shared} {_json(item[method])}"


def _at(document: Any, reference: str) -> Any:
    for part in reference.split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)

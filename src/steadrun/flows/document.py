"""A flow as people write it in YAML."""

import json
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field, JsonValue, model_validator

from steadrun.errors import SetupError
from steadrun.events.spending import Budget
from steadrun.events.strategies import PortType
from steadrun.flows.blocks import Category
from steadrun.profiles.documents import Document, plain_key, read_text, validated
from steadrun.yaml_input import parse_yaml

MAX_NODES = 200
MAX_ID_CHARACTERS = 64


def _an_id(text: str) -> str:
    if not 0 < len(text := text.strip()) <= MAX_ID_CHARACTERS or not text.isprintable():
        raise ValueError(f"an id is 1 to {MAX_ID_CHARACTERS} printable characters")
    if any(mark in text for mark in ":=#"):
        raise ValueError(f"the id {text!r} may hold none of : = #")
    return text


Id = Annotated[str, AfterValidator(_an_id)]


class Node(Document):
    id: Id
    block: str
    label: str | None = None
    config: dict[str, JsonValue] = Field(default_factory=dict)


class Edge(Document):
    from_: str = Field(serialization_alias="from")
    to: str

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, data: Any) -> Any:
        ends = {plain_key(key): end for key, end in data.items()} if isinstance(data, dict) else {}
        if ends.keys() != {"from", "to"}:
            given = f", not {', '.join(map(repr, ends))}" if ends else ""
            raise ValueError(f"an edge has the keys 'from' and 'to'{given}")
        return {"from_": ends["from"], "to": ends["to"]}

    def __str__(self) -> str:
        return f"{self.from_} -> {self.to}"


def edge(source: str, to: str) -> Edge:
    return Edge.model_validate({"from": source, "to": to})


def end_of(text: str) -> tuple[str, str]:
    """Split `node:port`."""
    node, _, port = text.partition(":")
    return node.strip(), port.strip()


class Definition(Document):
    """A block of the document's own: a tool, an agent, or another block with some config set."""

    id: Id
    tool: str | None = None
    agent: str | None = None
    base: str | None = None
    description: str | None = None
    category: Category | None = None
    capabilities: tuple[str, ...] = ()
    inputs: dict[str, PortType] = Field(default_factory=dict)
    output: PortType | None = None
    config: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _of_one_kind(self) -> "Definition":
        if sum(map(bool, (self.tool, self.agent, self.base))) != 1:
            raise ValueError(f"block {self.id!r} needs exactly one of tool, agent and base")
        return self


class Flow(Document):
    name: str | None = None
    description: str | None = None
    budget: Budget | None = None
    blocks: tuple[Definition, ...] = ()
    nodes: Annotated[tuple[Node, ...], Field(max_length=MAX_NODES)] = ()
    edges: tuple[Edge, ...] = ()

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.as_data(), sort_keys=False, allow_unicode=True, width=100)


def read_flow(path: Path) -> Flow:
    data = parse_yaml(text := read_text(path), path)
    # A budget is left as YAML reads it, since there a null lifts a limit.
    budgets = (
        {k: v for k, v in data.items() if plain_key(k) == "budget"}
        if isinstance(data, dict)
        else {}
    )
    data = _as_written(data, yaml.load(text, yaml.BaseLoader))
    try:
        data = json.loads(
            json.dumps(data | budgets if budgets else data, default=str, allow_nan=False)
        )
    except ValueError:
        raise SetupError(f"{path}: .nan and .inf are not JSON: put them in quotes") from None
    except TypeError:
        raise SetupError(f"{path}: a key is not text: put it in quotes") from None
    return validated(Flow, data, path)


def _as_written(value: Any, raw: Any, depth: int = 0) -> Any:
    """Keep `007` and `no` as they were typed, down to a node's config, and drop empty keys."""
    if isinstance(value, list) and isinstance(raw, list) and depth < 4:
        return [_as_written(*pair, depth + 1) for pair in zip(value, raw, strict=True)]
    if isinstance(value, dict) and isinstance(raw, dict) and depth < 4:
        kept = ((key, item) for key, item in value.items() if item is not None)
        return {key: _as_written(item, raw.get(key), depth + 1) for key, item in kept}
    return raw if isinstance(raw, str) and value is not None else value

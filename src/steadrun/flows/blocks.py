"""Blocks: what a node can be, and the pool in which one is found by its capabilities."""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from pydantic import Field, JsonValue

from steadrun.events.base import Value
from steadrun.events.strategies import NodeAction, PortType

Category = Literal["input", "ai", "process", "view"]
"""In the order in which equally good matches rank."""

GENERATE, JOIN = "ai-generate", "join"
BRANCH, FOR_EACH, COLLECT, PICK = "branch", "for-each", "collect", "pick"
WHEN = "only-if"
"""A port that every node has: it runs only if that edge's source does. No parameter is so named."""


class Setting(Value):
    """One key of a node's config."""

    kind: Literal["text", "flag", "json", "duration", "schema"] = "text"
    required: bool = False
    default: JsonValue = None
    options: tuple[JsonValue, ...] = ()
    example: JsonValue = None


class Block(Value):
    id: str
    description: str
    category: Category
    action: NodeAction
    capabilities: tuple[str, ...]
    inputs: dict[str, PortType] = Field(default_factory=dict)
    needs: tuple[str, ...] = ()
    """The inputs that must have an edge."""
    outputs: dict[str, PortType] = Field(default_factory=dict)
    config: dict[str, Setting] = Field(default_factory=dict)
    target: str | None = None


Pool = Mapping[str, Block]

_BUILT_IN = (
    Block(
        id="input",
        description="Gives a fixed text, unless the run is given another.",
        category="input",
        action="input",
        capabilities=("text-input",),
        outputs={"output": "text"},
        config={"input": Setting(required=True)},
    ),
    Block(
        id="text-input",
        description="Gives the text that the run is given.",
        category="input",
        action="input",
        capabilities=("text-input",),
        outputs={"text": "text"},
        config={"label": Setting(), "multiline": Setting(kind="flag")},
    ),
    Block(
        id="json-input",
        description="Gives JSON data.",
        category="input",
        action="input",
        capabilities=("json-input",),
        outputs={"json": "json"},
        config={"label": Setting(), "input": Setting(kind="json", required=True, default={})},
    ),
    Block(
        id="buffer",
        description="Passes its input on after a wait.",
        category="process",
        action="buffer",
        capabilities=("delay",),
        inputs={"input": "any"},
        needs=("input",),
        outputs={"output": "any"},
        config={"wait": Setting(kind="duration", required=True, default="0ms")},
    ),
    Block(
        id=JOIN,
        description="Joins two texts, so that two branches meet.",
        category="process",
        action="join",
        capabilities=("text-join",),
        inputs={"first": "text", "second": "text"},
        needs=("first", "second"),
        outputs={"output": "text"},
        config={"separator": Setting(default="\n\n")},
    ),
    Block(
        id=BRANCH,
        description="Tests its input, and passes it on by one side. The other side is skipped.",
        category="process",
        action="branch",
        capabilities=("branch",),
        inputs={"input": "any"},
        needs=("input",),
        outputs={"then": "any", "else": "any"},
        config={
            "field": Setting(),
            "test": Setting(default="is", options=("is", "contains", "above", "below")),
            "value": Setting(required=True),
        },
    ),
    Block(
        id=FOR_EACH,
        description="Runs the nodes after it once for each item of a list, up to a collect.",
        category="process",
        action="each",
        capabilities=("for-each",),
        inputs={"input": "any"},
        needs=("input",),
        outputs={"item": "any"},
        config={"field": Setting()},
    ),
    Block(
        id=COLLECT,
        description="Ends a for-each, and gives the list of its results.",
        category="process",
        action="collect",
        capabilities=("collect",),
        inputs={"input": "any"},
        needs=("input",),
        outputs={"output": "json"},
    ),
    Block(
        id=PICK,
        description="Gives one field of JSON data.",
        category="process",
        action="pick",
        capabilities=("pick-field",),
        inputs={"input": "any"},
        needs=("input",),
        outputs={"output": "any"},
        config={"field": Setting(required=True)},
    ),
    Block(
        id="view",
        description="Puts its input in the run's output.",
        category="view",
        action="view",
        capabilities=("view-log", "text-output"),
        inputs={"input": "any"},
        needs=("input",),
    ),
    Block(
        id=GENERATE,
        description="Asks a model for text or JSON.",
        category="ai",
        action="generate",
        capabilities=("ai-generation", "structured-output", "text-output"),
        inputs={"system": "text", "prompt": "text", "schema": "text"},
        outputs={"output": "any"},
        config={
            "model": Setting(),
            "system_prompt": Setting(),
            "prompt_template": Setting(),
            "output_schema": Setting(kind="schema"),
            "json_output": Setting(kind="flag", default=False),
        },
    ),
)

BUILT_IN: Pool = {block.id: block for block in _BUILT_IN}


WIRING = ("input", "view", "branch", "each", "collect", "pick")
"""The actions that a draft adds by itself, and that are no task."""


def best_match(pool: Pool, capabilities: Iterable[str]) -> Block | None:
    """Return a block that has every one of the capabilities."""
    wanted = set(capabilities)
    able = (block for block in pool.values() if wanted <= set(block.capabilities))
    return min(able, key=lambda block: get_args(Category).index(block.category), default=None)


def can_connect(output: PortType, to: PortType) -> bool:
    return {output, to} != {"json", "image"}

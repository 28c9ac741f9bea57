"""The keys of a profile's YAML file."""

import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from steadrun.profiles.documents import Document, plain_key
from steadrun.profiles.root import Resource
from steadrun.tools.parameters import AsList


def _shorthand(key: str) -> BeforeValidator:
    """Let a bare string stand for a mapping with only this key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _kind(value: Any) -> Any:
    return {"fanout": "fan_out"}.get(plain_key(value), plain_key(value))


Names = Annotated[list[str], AsList]


class BudgetKeys(Document):
    rounds: int | None = None
    seconds: float | None = None
    tokens: int | None = None
    usd: float | None = None


Expanded = Annotated[str, AfterValidator(os.path.expandvars)]
"""`${NAME}` is taken from the environment, so that no secret need be written in a profile."""


class MCPKeys(Document):
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, Expanded] | None = None
    cwd: str | None = None
    url: Expanded | None = None
    headers: dict[str, Expanded] | None = None
    prefix: str | None = None
    tools: Names | None = None
    effect: str | None = None
    effects: dict[str, str] | None = None
    approval: bool | list[str] | None = None
    timeout: float | None = None


class ToolKeys(Document):
    """Exactly one of these."""

    use: str | None = None
    pack: str | None = None
    agent: str | None = None
    mcp: MCPKeys | None = None


Tools = Annotated[list[Annotated[ToolKeys, _shorthand("use")]], AsList]


class ToolPackKeys(Resource):
    tools: Tools


class ItemKeys(Document):
    prompt: str
    id: str | None = None
    label: str | None = None
    tier: int = 1
    agent: str | None = None


class StageKeys(Document):
    name: str
    prompt: str = ""
    agent: str | None = None
    instructions: str | None = None
    tools: Tools | None = None
    budget: BudgetKeys | None = None
    retry_budget: BudgetKeys | None = None
    gate: str | None = None
    phases: Literal["analyst", "generator"] | None = None


class StrategyKeys(Document):
    kind: Annotated[
        Literal["single", "fan_out", "pipeline", "adaptive", "plan"], BeforeValidator(_kind)
    ]
    items: list[Annotated[ItemKeys, _shorthand("prompt")]] = []  # noqa: RUF012
    concurrency: int | None = None
    phases: Literal["analyst", "generator"] | None = None
    grounding: Literal["observe", "guard", "off"] = "observe"
    agent: str | None = None
    stages: list[StageKeys] = []  # noqa: RUF012


class SafetyKeys(Document):
    senders: Names | None = None
    paths: Names | None = None
    blocked_commands: Names | None = None
    allowed_commands: Names | None = None
    approval: Names | None = None


class SandboxKeys(Document):
    mounts: Names | None = None
    variables: dict[str, str] | Names | None = None
    network: bool | None = None


class QualityKeys(Document):
    min_characters: int | None = None
    min_file_references: int | None = None
    min_tool_calls: int | None = None


class PolicyKeys(Document):
    use: str | None = None
    safety: SafetyKeys | None = None
    sandbox: SandboxKeys | None = None
    quality: QualityKeys | None = None


class ProfileKeys(Resource):
    base: str | None = None
    name: str | None = None
    model: str | None = None
    lite_model: str | None = None
    fallback: Names | None = None
    prompt: str | None = None
    instructions: str | None = None
    persona: str | None = None
    tools: Tools | None = None
    budget: BudgetKeys | None = None
    output: str | dict[str, Any] | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: Names | None = None
    extra: dict[str, dict[str, Any]] | None = None
    reasoning_effort: str | None = None
    max_output_tokens: int | None = None
    context_tokens: int | None = None
    summarize: bool | None = None
    outage: float | str | None = None
    strategy: Annotated[StrategyKeys, _shorthand("kind")] | None = None
    policies: Annotated[list[Annotated[PolicyKeys, _shorthand("use")]], AsList] | None = None
    skills: Names | None = None
    memory: bool | str | None = None

"""What a model takes, and the rules of the server that it is behind."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from steadrun.events.base import Value
from steadrun.providers.vendors import Api

Facts = Mapping[str, Any]
"""Some of a card's fields."""

OUTPUT_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens")


class Price(Value):
    """US dollars for a million tokens. The cache costs what input does, unless it is given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Card(Value):
    """The defaults describe an unknown model, which is sent whatever the user set."""

    api: Api = "openai-chat"
    like: str | None = None
    """The model that a deployment or an alias stands for."""
    window: Annotated[PositiveInt, Field(strict=True)] | None = None
    max_output: Annotated[PositiveInt, Field(strict=True)] | None = None
    max_temperature: NonNegativeFloat | None = 2
    """None if it takes no temperature."""
    efforts: tuple[str, ...] | None = None
    """The reasoning efforts that it takes. None is unknown."""
    effort_with_tools: str | None = None
    """The only one that it takes beside tools."""
    images: bool = True
    pdfs: bool = True
    structured: Literal["always", "without-tools", "never"] = "without-tools"
    """When the server can enforce the shape of its answer. One that does so on every token leaves
    the model no way to call a tool."""
    shape: Literal["schema", "schema-and-prompt", "json-mode"] = "schema"
    """How it is told that shape."""
    references: bool = False
    """Whether it follows `$ref` in a tool's schema."""
    alternates: bool = False
    """The user and the assistant must take turns, and a tool's result counts as the user's."""
    system_role: bool = True
    call_ids: Literal["any", "portable", "nine"] = "any"
    calls_need_tools: bool = False
    """On Chat Completions, it refuses a history with calls unless the request declares tools."""
    reasoning: Literal["returned", "required", "refused", "signed"] = "returned"
    """Whether earlier turns go back with their reasoning. `signed` wants a signature on calls."""
    parameters: dict[str, str | None] = Field(default_factory=dict)
    """Its own name for a field of the request, or None if it takes no such field."""
    price: Price | None = None
    """The user's own, which replaces the catalogue's and the server's."""

    @field_validator("parameters")
    @classmethod
    def _keeps_the_limit(cls, names: dict[str, str | None]) -> dict[str, str | None]:
        for name in (name for name in OUTPUT_LIMITS if names.get(name, name) is None):
            raise ValueError(f"{name} may be renamed but not left out, since budgets rely on it")
        return names

    def takes(self, media_type: str) -> bool:
        return self.images if media_type.startswith("image/") else self.pdfs

    def refuses(self, parameter: str) -> bool:
        return self.parameters.get(parameter, parameter) is None

    def knowing(self, *rows: Facts) -> "Card":
        """Later facts win, but names of parameters add up."""
        card = self
        for facts in rows:
            parameters = {**card.parameters, **facts.get("parameters", {})}
            card = card.model_copy(update={**facts, "parameters": parameters})
        return card

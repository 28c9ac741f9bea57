"""What a model takes, and what each family of models is known to take."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from steadrun.events.base import Value


class Price(Value):
    """US dollars for a million tokens. The cache costs what input does, unless it is given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Card(Value):
    """The defaults describe an unknown model, which is sent whatever the user set."""

    window: Annotated[PositiveInt, Field(strict=True)] | None = None
    max_output: Annotated[PositiveInt, Field(strict=True)] | None = None
    max_temperature: NonNegativeFloat | None = 2
    """None if it takes no temperature."""
    efforts: tuple[str, ...] | None = None
    """The reasoning efforts that it takes. None is unknown."""
    images: bool = True
    pdfs: bool = True
    structured: Literal["always", "without-tools", "never"] = "always"
    """When the vendor can enforce the shape of its answer."""
    price: Price | None = None
    """The user's own, which replaces the catalogue's."""

    def takes(self, media_type: str) -> bool:
        return self.images if media_type.startswith("image/") else self.pdfs


_THREE = ("low", "medium", "high")
_TEXT_ONLY = {"images": False, "pdfs": False}
_OPENAI = "openai(-chat)?:"
_CLAUDE = "anthropic:claude-"

# Every row whose pattern matches the start of a model string applies, later ones last.
_FAMILIES: list[tuple[str, dict[str, Any]]] = [
    # A compatible server may enforce a schema on every token, which leaves no way to call a tool.
    (_OPENAI + r"(?!gpt-\d|o\d|chatgpt|ft:gpt)", {"structured": "without-tools"}),
    (_OPENAI + r"gpt-(3\.5|4)", {"efforts": ()}),
    (_OPENAI + r"gpt-(3\.5|4$|4-)", {"structured": "never", "max_output": 4096}),
    (_OPENAI + r"(gpt-3\.5|gpt-4$|o[13]-mini)", _TEXT_ONLY),
    (_OPENAI + r"gpt-4o", {"max_output": 16_384}),
    (_OPENAI + r"gpt-4\.1", {"max_output": 32_768}),
    (_OPENAI + r"o\d", {"max_output": 100_000, "max_temperature": None, "efforts": _THREE}),
    (_OPENAI + r"gpt-[56]", {"max_output": 128_000, "max_temperature": None}),
    (_OPENAI + r"gpt-5($|-)", {"efforts": ("minimal", *_THREE)}),
    (_OPENAI + r"gpt-5\.1", {"efforts": ("none", *_THREE)}),
    (_OPENAI + r"gpt-5\.[2-5]", {"efforts": ("none", *_THREE, "xhigh")}),
    (_OPENAI + r"gpt-(5\.6|6)", {"efforts": ("none", *_THREE, "xhigh", "max")}),
    (_OPENAI + r"gpt-.*-chat", {"max_output": 16_384}),
    # The API version that the SDK speaks has no sampling parameters.
    ("anthropic:", {"max_temperature": None, "efforts": (*_THREE, "xhigh", "max")}),
    (_CLAUDE + r"\w+-[45]", {"max_output": 64_000}),
    (_CLAUDE + r"(opus-4-[6-9]|(opus|fable|mythos)-5)", {"max_output": 128_000}),
    (_CLAUDE + r"\w+-4-6", {"efforts": (*_THREE, "max")}),
    (_CLAUDE + r"(3|\w+-4-([0-5]|20))", {"efforts": ()}),
    (_CLAUDE + r"(3|\w+-4-(0|20))", {"structured": "never"}),
    (_CLAUDE + r"opus-4-([01]|20)", {"max_output": 32_000}),
    (_CLAUDE + r"3", {"max_output": 4096}),
    (_CLAUDE + r"\w+-5", {"window": 1_000_000}),
    ("gemini:", {"efforts": ("minimal", *_THREE)}),
    (r"gemini:gemini-(2\.5|[34])", {"window": 1_000_000, "max_output": 65_536}),
    (r"gemini:gemini-.*pro", {"efforts": _THREE}),
    (r"gemini:gemini-3-pro", {"efforts": ("low", "high")}),
    (r"gemini:gemini-[12]", {"structured": "without-tools"}),
    (r"gemini:gemini-(1|2\.0)", {"efforts": (), "max_output": 8192}),
    ("deepseek:", {"pdfs": False}),
    (r"deepseek:deepseek-(chat|reasoner|v3|v4-pro)", _TEXT_ONLY),
    ("ollama:", {"pdfs": False, "structured": "without-tools"}),
]


def family_facts(model: str) -> dict[str, Any]:
    rows = (facts for pattern, facts in _FAMILIES if re.match(pattern, model, re.IGNORECASE))
    return {name: value for facts in rows for name, value in facts.items()}

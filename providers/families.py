"""What is known of each family of models, each wire protocol and each server. Only data.

Every row whose pattern matches at the start applies, later ones last.
"""

import re
from collections.abc import Iterator

from steadrun.providers.cards import Facts
from steadrun.providers.vendors import Api

_THREE = ("low", "medium", "high")
_TEXT_ONLY = {"images": False, "pdfs": False}
_OLD_LIMIT = {"max_completion_tokens": "max_tokens"}
_GPT = r"gpt-\d|o\d|chatgpt|ft:gpt|codex|computer-use"
_MISTRAL = r"(open-)?(mistral|mixtral|ministral|magistral|codestral|devstral|pixtral|voxtral)"

MAKERS = {_GPT: "openai", "claude": "anthropic", "gemini": "google"}
"""The catalogue of a model that only its maker hosts, whatever gateway it is reached through."""

# By the name alone, without a gateway's or a region's prefix.
_FAMILIES: list[tuple[str, Facts]] = [
    (_GPT, {"structured": "always", "references": True, "call_ids": "portable"}),
    (r"gpt-(3\.?5|4)", {"efforts": ()}),
    (r"gpt-(3\.?5|4$|4-)", {"structured": "never", "max_output": 4096}),
    (r"gpt-3\.?5|gpt-4$|o[13]-mini", _TEXT_ONLY),
    (r"gpt-4o", {"max_output": 16_384}),
    (r"gpt-4\.1", {"max_output": 32_768}),
    (r"o\d|gpt-[56]", {"max_temperature": None, "parameters": {"top_p": None, "stop": None}}),
    (r"o\d", {"max_output": 100_000, "efforts": _THREE}),
    (r"gpt-[56]", {"max_output": 128_000}),
    (r"gpt-5($|-)", {"efforts": ("minimal", *_THREE)}),
    (r"gpt-5\.1", {"efforts": ("none", *_THREE)}),
    (r"gpt-5\.[2-5]", {"efforts": ("none", *_THREE, "xhigh")}),
    (r"gpt-(5\.6|6)", {"efforts": ("none", *_THREE, "xhigh", "max")}),
    (r"gpt-6(\.\d+)?-astra|gpt-6\.\d+-sol", {"efforts": (*_THREE, "xhigh", "max")}),
    (r"gpt-.*-chat", {"max_output": 16_384}),
    (r"claude", {"references": True, "call_ids": "portable", "calls_need_tools": True}),
    (r"claude-\w+-[45]", {"max_output": 64_000}),
    (r"claude-(opus-4-[6-9]|(opus|fable|mythos)-5)", {"max_output": 128_000}),
    (r"claude-\w+-4-6", {"efforts": (*_THREE, "max")}),
    (r"claude-(3|\w+-4($|-([0-5]|20)))", {"efforts": ()}),
    (r"claude-(3|\w+-4($|-(0|20)))", {"structured": "never"}),
    (r"claude-opus-4($|-([01]|20))", {"max_output": 32_000}),
    (r"claude-3", {"max_output": 4096}),
    (r"claude-\w+-5", {"window": 1_000_000}),
    (r"gemini-(2\.5|[34])", {"window": 1_000_000, "max_output": 65_536}),
    (r"gemini-(.*pro|3\.[7-9]-flash(?!-lite))", {"efforts": _THREE}),
    (r"gemini-3-pro", {"efforts": ("low", "high")}),
    (r"gemini-[12]", {"structured": "without-tools"}),
    (r"gemini-(1|2\.0)", {"efforts": (), "max_output": 8192}),
    (r"deepseek-(chat|reasoner|v3|v4-pro)", _TEXT_ONLY),
    (_MISTRAL, {"alternates": True, "call_ids": "nine", "parameters": _OLD_LIMIT}),
    (r"(code|med)?gemma|llama-?2", {"alternates": True}),
    (r"gemma-?[12]?(-\d+b|:|$)", {"system_role": False}),
]

_PROTOCOLS: dict[Api, Facts] = {
    "openai-chat": {},
    "openai": {"call_ids": "portable", "parameters": {"seed": None, "stop": None}},
    "anthropic": {
        "structured": "always",
        "references": True,
        "call_ids": "portable",
        "efforts": (*_THREE, "xhigh", "max"),
        # The API version that the SDK speaks has no sampling parameters.
        "max_temperature": None,
        "parameters": {"top_p": None, "seed": None, "stop": "stop_sequences"},
    },
    "gemini": {"structured": "always", "references": True, "efforts": ("minimal", *_THREE)},
}

# By the whole model string.
_ROUTES: list[tuple[str, Api]] = [
    (r"(bedrock|vertex):.*claude", "anthropic"),
    # On Chat Completions these take no tools while they reason, if they are served there at all.
    (r"azure:(gpt-(5\.[6-9]|6)|.*codex|(o\d|gpt-[\d.]+)-pro)", "openai"),
]

_SERVERS: list[tuple[str, Facts]] = [
    (
        "deepseek:",
        {
            "pdfs": False,
            "structured": "always",
            "shape": "json-mode",
            "reasoning": "required",
            "parameters": {**_OLD_LIMIT, "seed": None},
        },
    ),
    (r"deepseek:deepseek-(flash|v4)", {"max_output": 384_000}),
    # A grammar constrains their models, which see a schema only if it is in the prompt.
    ("(ollama|vllm):", {"pdfs": False, "shape": "schema-and-prompt"}),
    ("(ollama|vllm|groq):", {"structured": "without-tools"}),
    ("(ollama|openrouter):", {"parameters": _OLD_LIMIT}),
    ("(groq|xai|bedrock:(?!.*claude))", {"pdfs": False}),
    (
        "mistral:",
        {
            "alternates": True,
            "call_ids": "nine",
            "reasoning": "refused",
            "parameters": {**_OLD_LIMIT, "seed": "random_seed", "stream_options": None},
        },
    ),
    ("(bedrock|vertex):", {"parameters": {"cache_control": None}}),
]


def bare_name(name: str) -> str:
    """As its maker spells it: `us.anthropic.claude-x` and `anthropic/claude-x` are `claude-x`."""
    name = re.sub(r"^([a-z-]+\.)+(?=[a-z])", "", name.lower().rpartition("/")[2])
    return re.sub(r"[.@]", "-", name) if name.startswith("claude") else name


def route_of(model: str) -> Api | None:
    """The protocol for a model on an endpoint that speaks several, if not the usual one."""
    return next((api for pattern, api in _ROUTES if re.match(pattern, model, re.I)), None)


def known_facts(model: str, api: Api) -> Iterator[Facts]:
    name = bare_name(model.partition(":")[2])
    yield _PROTOCOLS[api]
    yield from (facts for pattern, facts in _FAMILIES if re.match(pattern, name))
    yield from (facts for pattern, facts in _SERVERS if re.match(pattern, model, re.I))

"""What a refusal says of a server's rules, so that the request can be fitted and sent again."""

import re

from steadrun.providers.cards import Card, Facts
from steadrun.providers.http_errors import NO_FINISH
from steadrun.providers.model import VendorError

_UNKNOWN = re.compile(
    r"(?i)unsupported|not support|unknown|unrecogni[sz]ed|unexpected|extra.forbidden|extra inputs"
    r"|not (permitted|allowed)"
)
_DISPENSABLE = (
    "stream_options", "prompt_cache_key", "cache_control", "include", "temperature", "top_p",
    "seed", "stop", "reasoning_effort",
)  # fmt: skip

_UNSTREAMED: tuple[str, Facts] = (
    f"must be verified to stream|streaming is not supported|{NO_FINISH}",
    {"parameters": {"stream": None}},
)
_RULES: list[tuple[str, Facts]] = [
    _UNSTREAMED,
    (r"missing a thought.?signature", {"reasoning": "signed"}),
    (r"\btools\b.{0,40}\breasoning", {"effort_with_tools": "none"}),
    (r"roles? must alternate|role 'user' after role 'tool'|successive user", {"alternates": True}),
    (r"user\b.{0,20}\b(follow|after)\b.{0,20}\btool", {"alternates": True}),
    (r"system (role|message)s? .{0,12}not (supported|allowed)", {"system_role": False}),
    (r"developer instruction is not enabled", {"system_role": False}),
    (r"\bids?\b.{0,90}\b(length (of )?9|9 (letters|char|alpha))", {"call_ids": "nine"}),
    (r"tool_(calls?|use).{0,12}id.{0,40}(too long|pattern|unique)", {"call_ids": "portable"}),
    (r"toolConfig field must be defined|without .?tools=", {"calls_need_tools": True}),
    (r"reasoning_content.{0,60}(must be passed|is missing)", {"reasoning": "required"}),
    (
        r"reasoning(_content|_details)?['\"]?:? (is unsupported|extra inputs)",
        {"reasoning": "refused"},
    ),
]


def lesson_in(error: VendorError, card: Card) -> Facts | None:
    """Return a fact that the refusal states and the card lacks."""
    refusal = error.failure.message
    # A chat template's objection reaches some servers' clients as an internal error.
    if not (error.failure.kind == "invalid-input" or "Jinja" in refusal or refusal == NO_FINISH):
        return None
    rules = _RULES if card.api == "openai-chat" else [_UNSTREAMED]
    found = [facts for pattern, facts in rules if re.search(pattern, refusal, re.I)]
    if not found and card.api != "gemini" and _UNKNOWN.search(refusal):
        found = [{"parameters": names} for names in _parameters_in(refusal)]
    return next((facts for facts in found if card.knowing(facts) != card), None)


def _parameters_in(refusal: str) -> list[dict[str, str | None]]:
    # The first that it names is the one at fault. A later one is what it suggests instead.
    if limit := re.search(r"\bmax_(completion_)?tokens\b", refusal):
        return [{"max_completion_tokens": "max_tokens" if limit[1] else "max_completion_tokens"}]
    # A parameter whose value was refused may take another caller's, and a schema's is a tool's.
    named = () if re.search(r"(?i)\b(values?|schema)\b", refusal) else _DISPENSABLE
    return [{name: None} for name in named if re.search(rf"\b{name}\b", refusal)]

"""What a failure means, whichever vendor sent it."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from steadrun.doubt import GATEWAY_STATUSES, was_never_sent
from steadrun.events.failures import FailureKind
from steadrun.providers.model import VendorError

MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError)
"""What reading a reply of the wrong shape raises."""

NO_FINISH = "the stream ended without saying whether the reply was whole"
MAX_WRAPPING, MAX_REASON = 8, 20_000
_WRAPPERS = ("message", "Message", "error", "errors", "detail", "metadata", "raw", "innererror")
_ECHOES = ("input", "failed_generation", "flagged_input")

_KINDS: dict[int, FailureKind] = {
    400: "invalid-input",
    401: "permission-denied",
    403: "permission-denied",
    404: "not-found",
    408: "timeout",
    409: "unavailable",
    413: "invalid-input",
    422: "invalid-input",
}

# The statuses that errors inside a reply would have had, by their type or code.
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "tool_use_failed": 400,
    "exceed_context_size_error": 400,
    "content_filter": 400,
    "validationException": 400,
    "throttlingException": 429,
}

# Gemini words a passing limit as OpenAI words a spent quota, so these are codes where any exist.
_SPENT_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|billing_not_active"
    r'|"quotaId": "[^"]*PerDay|credit balance is too low|reached your specified .*usage limits'
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the (available )?context"
    r"|exceed context limit|prompt is too long|prompt too long|input token count.*exceeds"
    r"|request_too_large|context.?(window|size|length|limit).{0,40}(exceeded|not enough|too small)"
    r"|(exceed|longer than|greater than|larger than).{0,50}(context.(window|size|length)"
    r"|max(imum)?.(model|prompt|input).length|max_model_len|token limit)"
    r"|maximum prompt length|(input|prompt) (is |was )?too (long|large)|too large for model with"
    r"|reduce the length of the messages|exceed_context_size|tokens to keep from the initial"
    r"|`inputs` tokens \+ `max_new_tokens`|range of input length|too many (input )?tokens(?!,? p)"
    r"|prompt.{0,20}exceeds? (the )?(limit|max)|max_tokens must be at least 1, got -",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r'(?:"n_ctx": |tokens > (?=\d+ maximum)|(?:maximum (?:context|prompt|model) length|context '
    r"(?:size|length|window)|number of tokens allowed)(?: is| of)?(?: only)? \(?)"
    r"(\d+(?:,\d{3})*)([kK]\b)?(?![.\w]\w)"
)
SMALLEST_WINDOW = 512
"""A smaller number in an error is something else."""
# Such a request is over the limit by itself, so waiting cannot help.
_OVER_THE_MINUTE = re.compile(r"Request too large for.{0,200}tokens per min", re.IGNORECASE)
_GARBLED = re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed")
_FILTERED = re.compile(r'"(content_filter|content_policy_violation)"|ContentPolicyViolation')
_STALE_REASONING = re.compile(
    r"bound to a different conversation|invalid .?signature|thought.?signature"
    r"|thinking.? blocks?.* cannot be modified|encrypted.content|type 'reasoning'|'reasoning' item",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid")
_RETRY_DELAY = re.compile(r'"retryDelay": "(\d+(?:\.\d+)?)s"')


def silence() -> VendorError:
    return VendorError("timeout", "the model's server went silent", billed=True)


def unreachable(address: str, cause: BaseException) -> VendorError:
    message = f"cannot reach {address}, or the connection was lost"
    return VendorError("unavailable", message, billed=not was_never_sent(cause))


def broken_off() -> VendorError:
    return VendorError("unavailable", "the reply broke off before its end", billed=True)


def unreadable() -> VendorError:
    return VendorError(
        "unavailable", "the server's reply is not in the vendor's format", billed=True
    )


def status_error(status: int, body: object, headers: Mapping[str, str]) -> VendorError:
    with suppress(ValueError, RecursionError):
        body = json.loads(body) if isinstance(body, str) else body
    error = _classified(status, body, headers, f"the model's server answered {status}")
    error.billed |= status in GATEWAY_STATUSES
    return error


def reply_error(body: object) -> VendorError:
    """An error that came inside a reply whose status was 200."""
    error = _error_in(body)
    labels = [error.get("code"), error.get("type")]
    statuses = (int(it) if it.isdecimal() else _STATUSES.get(it) for it in map(str, labels))
    failed = _classified(next(filter(None, statuses), 500), body, {}, "the reply broke off")
    failed.billed = True
    return failed


def _classified(status: int, body: object, headers: Mapping[str, str], lead: str) -> VendorError:
    reasons = dict.fromkeys(" ".join(reason.split()) for reason in _reasons_in(body))
    message = f"{lead}: {': '.join(filter(None, reasons)) or 'no reason given'}"
    everything = json.dumps(_without_echoes(body), default=str)
    if status == 402 or (status < 500 and _SPENT_QUOTA.search(everything)):
        return VendorError("provider-error", message)
    if _OVER_THE_MINUTE.search(everything):
        return VendorError("context-overflow", message)
    if status == 429:
        return VendorError("unavailable", message, pause=_retry_after(headers, everything))
    if _GARBLED.search(everything):
        # The model wrote what the server could not parse, and may do better next time.
        return VendorError("unavailable", message, billed=True)
    if _OVERFLOW.search(everything):
        return VendorError("context-overflow", message, window=_window_in(everything))
    if status < 500 and _FILTERED.search(everything):
        return VendorError("invalid-input", message, blocked=True)
    if status >= 500:
        return VendorError("unavailable", message, pause=_retry_after(headers, everything) or None)
    if _BAD_KEY.search(everything):
        return VendorError("permission-denied", message)
    if "model_not_found" in everything:
        return VendorError("not-found", message)
    stale = status == 400 and bool(_STALE_REASONING.search(everything))
    return VendorError(_KINDS.get(status, "provider-error"), message, stale_reasoning=stale)


def _window_in(text: str) -> int | None:
    found = _WINDOW.search(text)
    window = int(found[1].replace(",", "")) * (1000 if found[2] else 1) if found else 0
    return window if window >= SMALLEST_WINDOW else None


def _error_in(body: object) -> dict[str, Any]:
    if isinstance(body, dict):
        return _error_in(body["error"]) if body.get("error") else body
    return {"message": body}


def _reasons_in(said: object, depth: int = 0) -> Iterator[str]:
    """Yield each layer's words: gateways wrap a vendor's error, often as text, in their own."""
    if depth > MAX_WRAPPING:
        return
    if isinstance(said, str):
        try:
            inner = json.loads(said) if said.lstrip()[:1] in ("{", "[") else None
        except (ValueError, RecursionError):
            inner = None
        yield from list(_reasons_in(inner, depth + 1)) or [said[:MAX_REASON]]
    elif isinstance(said, list):
        for item in said[:MAX_WRAPPING]:
            yield from _reasons_in(item, depth + 1)
    elif isinstance(said, dict) and isinstance(said.get("loc"), list):
        # A validation error names the field apart from its fault.
        yield f"{'.'.join(map(str, said['loc']))}: {said.get('msg') or said.get('type')}"
    elif isinstance(said, dict):
        for name in _WRAPPERS:
            yield from _reasons_in(said.get(name), depth + 1)


def _without_echoes(said: object, depth: int = 0) -> object:
    """Some errors repeat the request or the reply, whose words must not pass for the server's."""
    if isinstance(said, dict) and depth <= MAX_WRAPPING:
        kept = ((name, it) for name, it in said.items() if name not in _ECHOES)
        return {name: _without_echoes(it, depth + 1) for name, it in kept}
    if isinstance(said, list) and depth <= MAX_WRAPPING:
        return [_without_echoes(it, depth + 1) for it in said]
    return said[:MAX_REASON] if isinstance(said, str) else said


def _retry_after(headers: Mapping[str, str], body: str) -> float:
    """Milliseconds, seconds or a date in a header, or Gemini's delay in the body."""
    value = headers.get("retry-after", "")
    seconds = _number(headers.get("retry-after-ms", "")) / 1000 or _number(value)
    if not seconds:
        with suppress(ValueError, OverflowError):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
    delay = _RETRY_DELAY.search(body)
    return max(seconds, float(delay[1]) if delay else 0)


def _number(text: str) -> float:
    try:
        return number if math.isfinite(number := float(text)) else 0
    except ValueError:
        return 0

"""What a failure means, whichever vendor sent it."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from steadrun.doubt import GATEWAY_STATUSES, was_never_sent
from steadrun.events.failures import FailureKind
from steadrun.providers.model import VendorError

MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError)
"""What reading a reply of the wrong shape raises."""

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
}

# Gemini words a passing limit as OpenAI words a spent quota, so these are codes where any exist.
_SPENT_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|billing_not_active"
    r'|"quotaId": "[^"]*PerDay|credit balance is too low|reached your specified .*usage limits'
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the (available )?context"
    r"|exceed context limit|prompt is too long|prompt too long|input token count.*exceeds"
    r"|request_too_large",
    re.IGNORECASE,
)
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
    error = _classified(status, body, headers, f"the model's server answered {status}")
    error.billed = status in GATEWAY_STATUSES
    return error


def reply_error(body: object) -> VendorError:
    """An error that came inside a reply whose status was 200."""
    error = _error_in(body)
    labels = [error.get("code"), error.get("type")]
    statuses = (label if isinstance(label, int) else _STATUSES.get(str(label)) for label in labels)
    failed = _classified(next(filter(None, statuses), 500), body, {}, "the reply broke off")
    failed.billed = True
    return failed


def _classified(status: int, body: object, headers: Mapping[str, str], lead: str) -> VendorError:
    said, everything = _error_in(body).get("message"), json.dumps(body, default=str)
    reason = " ".join(said.split()) if isinstance(said, str) else ""
    message = f"{lead}: {reason or 'no reason given'}"
    if status == 402 or (status < 500 and _SPENT_QUOTA.search(everything)):
        return VendorError("provider-error", message)
    if status == 429:
        return VendorError("unavailable", message, pause=_retry_after(headers, everything))
    if _OVERFLOW.search(everything):
        return VendorError("context-overflow", message)
    if status >= 500:
        return VendorError("unavailable", message, pause=_retry_after(headers, everything) or None)
    if _BAD_KEY.search(everything):
        return VendorError("permission-denied", message)
    if "model_not_found" in everything:
        return VendorError("not-found", message)
    stale = status == 400 and bool(_STALE_REASONING.search(everything))
    return VendorError(_KINDS.get(status, "provider-error"), message, stale_reasoning=stale)


def _error_in(body: object) -> dict[str, Any]:
    if isinstance(body, dict):
        return _error_in(body["error"]) if body.get("error") else body
    return {"message": body}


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

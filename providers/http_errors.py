"""What an HTTP failure means, whichever vendor sent it."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from steadrun.events.failures import FailureKind
from steadrun.providers.model import VendorError

MAX_DETAIL = 500

_KINDS: dict[int, FailureKind] = {
    400: "invalid-input",
    401: "permission-denied",
    403: "permission-denied",
    404: "not-found",
    408: "timeout",
    413: "invalid-input",
    422: "invalid-input",
}


def status_error(
    status: int, detail: str, headers: Mapping[str, str], quota_spent: bool = False
) -> VendorError:
    message = f"the model's server answered {status}: {' '.join(detail.split())[:MAX_DETAIL]}"
    if quota_spent:
        return VendorError("provider-error", message)
    if status == 429:
        return VendorError("unavailable", message, pause=_retry_after(headers))
    if status >= 500:
        return VendorError("unavailable", message, pause=_retry_after(headers) or None)
    return VendorError(_KINDS.get(status, "provider-error"), message)


def _retry_after(headers: Mapping[str, str]) -> float:
    """The header holds seconds or a date."""
    value, seconds = headers.get("retry-after", ""), 0.0
    try:
        seconds = float(value)
    except ValueError:
        with suppress(ValueError):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
    return max(0, seconds) if math.isfinite(seconds) else 0

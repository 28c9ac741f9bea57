"""Telling from an exception whether a request may have arrived.

Clients are known by the names of their exceptions, so that none of them need be imported.
"""

import re
from collections.abc import Iterator

_UNSENT = re.compile(
    r"ConnectionRefusedError|gaierror|ConnectError|ConnectTimeout(Error)?|ConnectionTimeoutError"
    r"|PoolTimeout|NewConnectionError|ClientConnectorError|EndpointConnectionError"
    r"|SSLCertVerificationError|SMTPConnectError"
)
_LOST = re.compile(
    r"Connection(Reset|Aborted|Closed|Lost|DoesNotExist)\w*|BrokenPipeError|\w*Disconnect\w*"
    r"|Incomplete(Read|ReadError)|SSLEOFError|(Read|Write)(Error|Timeout\w*)|RemoteProtocolError"
    r"|ChunkedEncodingError|ClientPayloadError|TimeoutExpired|DeadlineExceeded|GatewayTimeout"
    r"|BadGateway|CancelledError"
)
_EITHER = re.compile(r"\w*(ConnectionError|Timeout|TimeoutError|TimeoutException)|ClientOSError")
"""Raised both before a request leaves and after. What caused it tells which."""
_LOST_IN_WORDS = re.compile(
    r"(?i)server closed the connection|lost connection|connection (is|was) (lost|closed)"
    r"|terminating connection|DEADLINE_EXCEEDED|socket closed|unexpected eof"
)
_BENEATH_A_TIMEOUT = re.compile(r"TimeoutError|CancelledError")
GATEWAY_STATUSES = (502, 504, 520, 524)


def was_never_sent(error: BaseException) -> bool:
    return any(_is(_UNSENT, link) for link in _chain(error, set())) and not outcome_is_unknown(
        error
    )


def outcome_is_unknown(error: BaseException) -> bool:
    chain = list(_chain(error, set()))
    unsent = [_is(_UNSENT, link) for link in chain]
    for place, link in enumerate(chain):
        # A timeout of the connection itself is built on a plain one, and that on a cancellation.
        explains_above = place and unsent[place - 1] and _is(_BENEATH_A_TIMEOUT, link)
        if explains_above and "Timeout" in type(chain[place - 1]).__name__:
            unsent[place] = True
        if unsent[place]:
            continue
        if _is(_LOST, link) or _from_a_gateway(link) or _LOST_IN_WORDS.search(str(link)):
            return True
        is_root = type(link) is TimeoutError
        if _is(_EITHER, link) and (is_root or not any(unsent[place:])):
            return True
    return False


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """Yield an exception and all that led to it, outermost first."""
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for earlier in (error.__cause__, error.__context__, *members):
        yield from _chain(earlier, seen)


def _is(names: re.Pattern[str], error: BaseException) -> bool:
    return any(names.fullmatch(kind.__name__) for kind in type(error).__mro__)


def _from_a_gateway(error: BaseException) -> bool:
    """It passed the request on, and gave up waiting for the answer."""
    holders = error, getattr(error, "response", None)
    fields = "status_code", "status", "http_status"
    return any(getattr(it, name, None) in GATEWAY_STATUSES for it in holders for name in fields)

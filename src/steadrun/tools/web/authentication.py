"""Basic and OAuth 2 credentials, which are made from secrets as a request leaves."""

import base64
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote_plus, urlencode

from pydantic_core import from_json

from steadrun.events.base import Value
from steadrun.tools.results import ToolError
from steadrun.tools.web.secrets import Secrets

EARLY_SECONDS = 30
"""A token is dropped this long before it lapses."""

Post = Callable[[str, dict[str, str], str], Awaitable[tuple[int, bytes]]]
"""Sends headers and a body to an address."""


class Basic(Value):
    user: str
    password: str


class OAuth(Value):
    """The client credentials grant, or with `refresh_token` that grant."""

    token_url: str
    client_id: str
    client_secret: str = ""
    scope: str = ""
    refresh_token: str = ""


_tokens: dict[tuple[str, ...], tuple[str, float]] = {}
"""Only in memory, since a token is as good as its secret."""


async def authorization(auth: Basic | OAuth, secrets: Secrets, post: Post) -> str:
    if isinstance(auth, Basic):
        return _basic(secrets.fill(auth.user), secrets.fill(auth.password), secrets)
    key = _key(auth, secrets)
    token, until = _tokens.get(key, ("", 0))
    if time.monotonic() >= until:
        token, _ = _tokens[key] = await _new_token(auth, secrets, post)
    secrets.hide(token)
    return f"Bearer {token}"


def forget(auth: OAuth, secrets: Secrets) -> None:
    _tokens.pop(_key(auth, secrets), None)


def _key(auth: OAuth, secrets: Secrets) -> tuple[str, ...]:
    return tuple(secrets.fill(value) for _, value in auth)


def _basic(user: str, password: str, secrets: Secrets) -> str:
    secrets.hide(encoded := base64.b64encode(f"{user}:{password}".encode()).decode())
    return f"Basic {encoded}"


async def _new_token(auth: OAuth, secrets: Secrets, post: Post) -> tuple[str, float]:
    _, client, password, scope, refresh = _key(auth, secrets)
    grant = "refresh_token" if refresh else "client_credentials"
    form = {"grant_type": grant, "scope": scope, "refresh_token": refresh}
    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}

    async def ask(more_headers: dict[str, str], **more: str) -> tuple[int, bytes]:
        body = urlencode({name: value for name, value in (form | more).items() if value})
        return await post(auth.token_url, headers | more_headers, body)

    # The standard has servers take Basic. Many take the client only in the form.
    status, data = 401, b""
    if password:
        basic = _basic(quote_plus(client), quote_plus(password), secrets)
        status, data = await ask({"authorization": basic})
    if status in (400, 401):
        status, data = await ask({}, client_id=client, client_secret=password)
    try:
        answer = from_json(data)
    except ValueError:
        answer = None
    answer = answer if isinstance(answer, dict) else {}
    if status != 200 or not isinstance(token := answer.get("access_token"), str) or not token:
        # The rest of the answer may hold a token of another kind.
        why = str(answer.get("error", "no access_token"))[:100]
        raise ToolError(f"{auth.token_url} gave no token (HTTP {status}: {why}).", "unavailable")
    lifetime = str(answer.get("expires_in"))
    return token, time.monotonic() + (
        int(lifetime) if lifetime.isdecimal() else 300
    ) - EARLY_SECONDS

"""generateContent through the Google Gen AI SDK: the Gemini API, Vertex and compatible servers."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import aclosing

import httpx2
from google import genai
from google.auth.exceptions import GoogleAuthError
from google.genai import errors, types

from steadrun.events.request import ModelRequest
from steadrun.providers import http_errors
from steadrun.providers.adapters import transport
from steadrun.providers.adapters.reading import values_in
from steadrun.providers.cards import Card
from steadrun.providers.clouds import PROJECT, REGION
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.formats.contents import ContentsReply, request_body
from steadrun.providers.model import OnText, Reply
from steadrun.providers.tokens import TokenSource, no_credentials
from steadrun.providers.vendors import name_of

SERVER_SECONDS = 3600


class GeminiAdapter:
    def __init__(self, endpoint: Endpoint, tokens: TokenSource | None) -> None:
        self._address = endpoint.address
        given = transport.client_options(endpoint, tokens)
        given["event_hooks"]["response"].append(_as_plain_events)
        # Left to choose, the SDK takes aiohttp, and then retries lost connections by itself.
        self._http = httpx2.AsyncClient(**given)
        version = re.search(r"/(v\d\w*)$", endpoint.base_url)
        options = types.HttpOptions(
            base_url=endpoint.base_url[: version.start()] if version else endpoint.base_url,
            api_version=version[1] if version else None,
            # Otherwise the limit on silence is sent as a limit on the whole reply.
            headers={"X-Server-Timeout": str(SERVER_SECONDS)},
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_async_client=self._http,
        )
        cloud = dict(endpoint.cloud)
        key = endpoint.api_key or (transport.NO_KEY if tokens or not cloud else None)
        self._client = genai.Client(
            vertexai=bool(cloud),
            api_key=key,
            project=cloud.get(PROJECT),
            location=cloud.get(REGION),
            http_options=options,
        )

    async def complete(
        self, request: ModelRequest, card: Card, on_text: OnText | None, timeout: float
    ) -> Reply:
        # `extra_body` replaces the placeholder, and spares converting every message at every step.
        options = types.HttpOptions(
            extra_body=request_body(request), timeout=max(1, round(timeout * 1000))
        )
        config = types.GenerateContentConfig(
            http_options=options,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,
        )
        models, reply = self._client.aio.models, ContentsReply(request.model, on_text)
        try:
            chunks = await models.generate_content_stream(
                model=name_of(request.model), contents="-", config=config
            )
            async for chunk in chunks:
                reply.add(chunk.model_dump(mode="json", by_alias=True, exclude_none=True))
            return reply.finished()
        except httpx2.TimeoutException:
            raise http_errors.silence() from None
        except httpx2.RequestError as error:
            raise http_errors.unreachable(self._address, error) from None
        except GoogleAuthError as error:
            raise no_credentials("the credential chain of vertex", error) from None
        except errors.APIError as error:
            if not isinstance(error.code, int):
                raise http_errors.reply_error(error.details) from None
            headers = getattr(error.response, "headers", None) or {}
            raise http_errors.status_error(error.code, error.details, headers) from None
        except http_errors.MISSHAPEN:
            raise http_errors.unreadable() from None

    async def close(self) -> None:
        await self._http.aclose()
        self._client.close()


async def _as_plain_events(response: httpx2.Response) -> None:
    """The SDK reads a body of any size, and takes a keep-alive for broken JSON."""

    async def events(source: httpx2.Response) -> AsyncIterator[bytes]:
        async with aclosing(values_in(source)) as values:
            async for _, value in values:
                for chunk in value if isinstance(value, list) else [value]:
                    yield f"data: {json.dumps(chunk)}\n\n".encode()

    if response.is_success:
        transport.replace_body(response, events(transport.copy_of(response)))

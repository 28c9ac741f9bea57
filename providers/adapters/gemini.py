"""generateContent through the Google Gen AI SDK."""

import json

import httpx
from google import genai
from google.genai import errors, types

from steadrun.events.request import ModelRequest
from steadrun.providers import http_errors
from steadrun.providers.cards import Card
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.formats.contents import ContentsReply, request_body
from steadrun.providers.model import OnText, Reply
from steadrun.providers.vendors import name_of

SERVER_SECONDS = 3600


class GeminiAdapter:
    def __init__(self, endpoint: Endpoint) -> None:
        self._address = endpoint.address
        # Left to choose, the SDK takes aiohttp, and then retries lost connections by itself.
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))
        options = types.HttpOptions(
            base_url=endpoint.base_url,
            timeout=max(1, round(endpoint.timeout * 1000)),
            # Otherwise the limit on silence is sent as a limit on the whole reply.
            headers={"X-Server-Timeout": str(SERVER_SECONDS)},
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_async_client=self._http,
        )
        self._client = genai.Client(vertexai=False, api_key=endpoint.api_key, http_options=options)

    async def complete(self, request: ModelRequest, card: Card, on_text: OnText | None) -> Reply:
        # `extra_body` replaces the placeholder, and spares converting every message at every step.
        config = types.GenerateContentConfig(
            http_options=types.HttpOptions(extra_body=request_body(request)),
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,
            should_return_http_response=on_text is None or None,
        )
        models, model, reply = (
            self._client.aio.models,
            name_of(request.model),
            ContentsReply(on_text),
        )
        try:
            if on_text is None:
                whole = await models.generate_content(model=model, contents="-", config=config)
                raw = whole.sdk_http_response
                reply.add(json.loads(raw.body or "" if raw else ""))
            else:
                chunks = models.generate_content_stream(model=model, contents="-", config=config)
                async for chunk in await chunks:
                    reply.add(chunk.model_dump(mode="json", by_alias=True, exclude_none=True))
            return reply.finished()
        except httpx.TimeoutException:
            raise http_errors.silence() from None
        except httpx.RequestError as error:
            raise http_errors.unreachable(self._address, error) from None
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

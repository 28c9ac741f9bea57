"""Responses and Chat Completions through the OpenAI SDK, for OpenAI, DeepSeek and Ollama."""

from typing import Any

import httpx2
import openai

from steadrun.events.request import ModelRequest
from steadrun.providers import http_errors
from steadrun.providers.adapters import transport
from steadrun.providers.cards import Card
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.formats import chat, responses
from steadrun.providers.model import OnText, Reply


class _GuestClient(openai.AsyncOpenAI):
    """For other vendors, who must not get the headers that OPENAI_* variables ask for."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        json = "application/json"
        return {"Accept": json, "Content-Type": json, "User-Agent": self.user_agent}


class OpenAIAdapter:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        client = openai.AsyncOpenAI if endpoint.vendor.startswith("openai") else _GuestClient
        self._client = client(
            # Without one, the SDK would send the key in OPENAI_API_KEY.
            api_key=endpoint.api_key or "none",
            base_url=endpoint.base_url,
            timeout=endpoint.timeout,
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(limits=transport.limits_of(endpoint)),
        )

    async def complete(self, request: ModelRequest, card: Card, on_text: OnText | None) -> Reply:
        vendor, stream = self._endpoint.vendor, on_text is not None
        reply: responses.ResponsesReply | chat.ChatReply
        # Raw bodies: the SDK's typed methods would walk every message again at every step.
        if vendor == "openai":
            path, body = "/responses", responses.request_body(request, card, stream)
            reply = responses.ResponsesReply(on_text)
        else:
            path, body = "/chat/completions", chat.request_body(request, vendor, stream)
            reply = chat.ChatReply(vendor, on_text)
        try:
            if not stream:
                response = await self._client.post(path, content=body, cast_to=httpx2.Response)
                return reply.whole(response.json())
            chunks: openai.AsyncStream[Any] = await self._client.post(
                path, content=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[Any]
            )
            async with chunks:
                async for chunk in chunks:
                    reply.add(chunk)
            return reply.finished()
        except (openai.APIConnectionError, *transport.ERRORS) as error:
            raise transport.failure_of(error, self._endpoint.address) from None
        except openai.APIStatusError as error:
            headers = error.response.headers
            raise http_errors.status_error(error.status_code, error.body, headers) from None
        except openai.APIError as error:
            raise http_errors.reply_error(error.body) from None
        except http_errors.MISSHAPEN:
            raise http_errors.unreadable() from None

    async def close(self) -> None:
        await self._client.close()

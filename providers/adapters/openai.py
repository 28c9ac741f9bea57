"""Responses and Chat Completions through the OpenAI SDK, for OpenAI, DeepSeek and Ollama."""

from functools import cached_property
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
from steadrun.providers.thinking import AnswerFeed, without_thinking


class _Client(openai.AsyncOpenAI):
    """Has the SDK work out a path's URL and headers once: each time costs a fifth of a call."""

    @cached_property
    def _first_requests(self) -> dict[str, httpx2.Request]:
        return {}

    def _build_request(self, options: Any, **more: Any) -> httpx2.Request:
        if options.url not in self._first_requests:
            self._first_requests[options.url] = super()._build_request(options, **more)
            return self._first_requests[options.url]
        first = self._first_requests[options.url]
        headers = first.headers.copy()
        headers["Content-Length"] = str(len(options.content))
        body = httpx2.ByteStream(options.content)
        return httpx2.Request(
            first.method, first.url, headers=headers, stream=body, extensions=first.extensions
        )


class _GuestClient(_Client):
    """For other vendors, who must not get the headers that OPENAI_* variables ask for."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        json = "application/json"
        return {"Accept": json, "Content-Type": json, "User-Agent": self.user_agent}


class OpenAIAdapter:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        client = _Client if endpoint.vendor.startswith("openai") else _GuestClient
        self._client = client(
            # Without one, the SDK would send the key in OPENAI_API_KEY.
            api_key=endpoint.api_key or "none",
            base_url=endpoint.base_url,
            timeout=endpoint.timeout,
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(limits=transport.limits_of(endpoint)),
        )

    async def complete(self, request: ModelRequest, card: Card, on_text: OnText | None) -> Reply:
        return without_thinking(await self._whole(request, card, on_text and AnswerFeed(on_text)))

    async def _whole(self, request: ModelRequest, card: Card, on_text: OnText | None) -> Reply:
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

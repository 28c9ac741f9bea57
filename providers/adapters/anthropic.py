"""Messages through the Anthropic SDK."""

from typing import Any

import anthropic
import httpx2

from steadrun.events.request import ModelRequest
from steadrun.providers import http_errors
from steadrun.providers.adapters import transport
from steadrun.providers.cards import Card
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.formats.messages import MessagesReply, preamble_of, request_body
from steadrun.providers.model import OnText, Reply

PATH = "/v1/messages"


class AnthropicAdapter:
    def __init__(self, endpoint: Endpoint) -> None:
        self._address = endpoint.address
        self._client = anthropic.AsyncAnthropic(
            api_key=endpoint.api_key,
            base_url=endpoint.base_url,
            timeout=endpoint.timeout,
            max_retries=0,
            http_client=anthropic.DefaultAioHttpClient(limits=transport.limits_of(endpoint)),
            open_telemetry=False,
        )

    async def complete(self, request: ModelRequest, card: Card, on_text: OnText | None) -> Reply:
        preamble = preamble_of(request)
        body = request_body(request, preamble, card, stream=on_text is not None)
        reply = MessagesReply(preamble, on_text)
        try:
            if on_text is None:
                response = await self._client.post(PATH, content=body, cast_to=httpx2.Response)
                return reply.whole(response.json())
            events: anthropic.AsyncStream[Any] = await self._client.post(
                PATH,
                content=body,
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[Any],
            )
            async with events:
                async for event in events:
                    reply.add(event)
            return reply.finished()
        except (anthropic.APIConnectionError, *transport.ERRORS) as error:
            raise transport.failure_of(error, self._address) from None
        except anthropic.APIStatusError as error:
            if error.response.is_success:
                raise http_errors.reply_error(error.body) from None
            headers = error.response.headers
            raise http_errors.status_error(error.status_code, error.body, headers) from None
        except (anthropic.APIError, *http_errors.MISSHAPEN):
            raise http_errors.unreadable() from None

    async def close(self) -> None:
        await self._client.close()

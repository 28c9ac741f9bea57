"""Chat Completions through the OpenAI SDK, with its retries off."""

from typing import TYPE_CHECKING, Any

import httpx2
import openai

from steadrun.events.request import ModelRequest
from steadrun.events.scrub import Scrubber
from steadrun.providers.chat_format import ChatReply, request_body
from steadrun.providers.http_errors import MAX_DETAIL, status_error
from steadrun.providers.model import OnText, Reply, VendorError

if TYPE_CHECKING:
    from steadrun.providers.endpoints import Endpoint

PATH = "/chat/completions"


class OpenAIChat:
    def __init__(self, endpoint: "Endpoint") -> None:
        self._client = openai.AsyncOpenAI(
            api_key=endpoint.api_key,
            base_url=endpoint.base_url,
            timeout=endpoint.timeout,
            max_retries=0,
        )
        self._scrub = Scrubber([endpoint.api_key])

    async def complete(self, request: ModelRequest, on_text: OnText | None) -> Reply:
        # Raw bodies: the SDK's typed method would walk every message again at every step.
        body, reply = request_body(request, stream=on_text is not None), ChatReply(on_text)
        try:
            if on_text is None:
                response = await self._client.post(PATH, content=body, cast_to=httpx2.Response)
                return reply.whole(response.json())
            chunks: openai.AsyncStream[Any] = await self._client.post(
                PATH, content=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[Any]
            )
            async with chunks:
                async for chunk in chunks:
                    reply.add(chunk)
            return reply.finished()
        except (openai.APIError, httpx2.TransportError) as error:
            raise self._explained(error) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise VendorError("unavailable", "the server's reply is no chat completion") from None

    def _explained(self, error: openai.APIError | httpx2.TransportError) -> VendorError:
        if isinstance(error, (openai.APITimeoutError, httpx2.TimeoutException)):
            return VendorError("timeout", "the model's server went silent")
        if isinstance(error, (openai.APIConnectionError, httpx2.TransportError)):
            return VendorError("unavailable", f"cannot reach {self._client.base_url.host}")
        said = error.body.get("message") if isinstance(error.body, dict) else error.body
        detail = self._scrub.text(said) if isinstance(said, str) else "no reason given"
        if not isinstance(error, openai.APIStatusError):
            return VendorError("unavailable", f"the reply broke off: {detail[:MAX_DETAIL]}")
        quota_spent = "insufficient_quota" in (error.code, error.type)
        return status_error(error.status_code, detail, error.response.headers, quota_spent)

    async def close(self) -> None:
        await self._client.close()

"""Messages through the Anthropic SDK: its own API, Bedrock, Vertex and compatible servers."""

import json
from typing import Any

import anthropic
import httpx2

from steadrun.events.request import ModelRequest
from steadrun.providers import http_errors
from steadrun.providers.adapters import transport
from steadrun.providers.adapters.reading import gathered
from steadrun.providers.cards import Card
from steadrun.providers.clouds import PROJECT, REGION
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.formats.messages import MessagesReply, preamble_of, request_body
from steadrun.providers.model import OnText, Reply, VendorError
from steadrun.providers.tokens import TokenSource, no_credentials

PATH = "/v1/messages"


async def _pass_on(request: Any, call_next: Any) -> Any:
    return await call_next(request)


def _client(endpoint: Endpoint, tokens: TokenSource | None) -> Any:
    cloud = dict(endpoint.cloud)
    key = endpoint.api_key or (transport.NO_KEY if tokens or not cloud else None)
    options: dict[str, Any] = {
        "base_url": endpoint.base_url,
        "max_retries": 0,
        # The aiohttp transport takes half the CPU of the default under load.
        "http_client": anthropic.DefaultAioHttpClient(**transport.client_options(endpoint, tokens)),
        "open_telemetry": False,
    }
    if endpoint.vendor == "bedrock":
        signing = {
            "aws_access_key": cloud.get("AWS_ACCESS_KEY_ID"),
            "aws_secret_key": cloud.get("AWS_SECRET_ACCESS_KEY"),
            "aws_session_token": cloud.get("AWS_SESSION_TOKEN"),
            "aws_profile": cloud.get("AWS_PROFILE"),
        }
        options |= {"api_key": key} if key else signing
        # With any middleware, the client turns AWS's binary frames into server-sent events.
        return anthropic.AsyncAnthropicBedrock(
            aws_region=cloud[REGION], middleware=[_pass_on], **options
        )
    if endpoint.vendor == "vertex":
        options["base_url"] += "/v1"
        return anthropic.AsyncAnthropicVertex(
            region=cloud[REGION], project_id=cloud[PROJECT], access_token=key, **options
        )
    # People give a gateway's address with the version, which the path has too.
    options["base_url"] = endpoint.base_url.removesuffix("/v1")
    return anthropic.AsyncAnthropic(api_key=key, **options)


class AnthropicAdapter:
    def __init__(self, endpoint: Endpoint, tokens: TokenSource | None) -> None:
        self._endpoint, self._client = endpoint, _client(endpoint, tokens)
        if endpoint.vendor != "anthropic":
            self._client._custom_headers = {}  # Those of ANTHROPIC_CUSTOM_HEADERS.

    async def complete(
        self, request: ModelRequest, card: Card, on_text: OnText | None, timeout: float
    ) -> Reply:
        preamble = preamble_of(request)
        body = request_body(request, preamble, card)
        # A cloud's client moves the model from the body to the path.
        sent = {"body": json.loads(body)} if self._endpoint.cloud else {"content": body}
        try:
            response = await self._client.post(
                PATH,
                cast_to=httpx2.Response,
                stream=not card.refuses("stream"),
                options={"timeout": timeout},
                **sent,
            )
        except (anthropic.APIConnectionError, *transport.ERRORS) as error:
            raise transport.failure_of(error, self._endpoint.address) from None
        except anthropic.APIStatusError as error:
            headers = error.response.headers
            raise http_errors.status_error(error.status_code, error.body, headers) from None
        except Exception as error:
            if isinstance(error, VendorError) or not self._endpoint.finds_credentials:
                raise
            raise no_credentials(
                f"the credential chain of {self._endpoint.vendor}", error
            ) from None
        try:
            return await gathered(response, MessagesReply(preamble, on_text))
        except transport.ERRORS as error:
            raise transport.failure_of(error, self._endpoint.address) from None
        except http_errors.MISSHAPEN:
            raise http_errors.unreadable() from None

    async def close(self) -> None:
        await self._client.close()

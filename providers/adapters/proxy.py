"""The structured proxy: one POST of vendor-neutral JSON. docs/models.md has the contract."""

import json
from typing import Any

import httpx2

from steadrun.events.messages import (
    AssistantMessage,
    Finish,
    Message,
    Tokens,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from steadrun.events.request import ModelRequest
from steadrun.providers import http_errors
from steadrun.providers.adapters.reading import bounded
from steadrun.providers.cards import Card
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.formats.bodies import arguments_of, body_of, declaration, json_text
from steadrun.providers.model import OnText, Reply


class ProxyAdapter:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        token = {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        self._client = httpx2.AsyncClient(
            headers={"content-type": "application/json", **token},
            limits=httpx2.Limits(max_connections=None),
        )

    async def complete(
        self, request: ModelRequest, card: Card, on_text: OnText | None, timeout: float
    ) -> Reply:
        url, body = self._endpoint.base_url, _request_body(request)
        try:
            asking = self._client.build_request("POST", url, content=body, timeout=timeout)
            response = await self._client.send(asking, stream=True)
            content = b"".join([chunk async for chunk in bounded(response)])
            if not response.is_success:
                said = content.decode(errors="replace")
                raise http_errors.status_error(response.status_code, said, response.headers)
            reply = _reply_of(json.loads(content))
        except httpx2.TimeoutException:
            raise http_errors.silence() from None
        except httpx2.RequestError as error:
            raise http_errors.unreachable(self._endpoint.address, error) from None
        except http_errors.MISSHAPEN:
            raise http_errors.unreadable() from None
        if on_text and reply.message.text:
            on_text(0, reply.message.text)
        return reply

    async def close(self) -> None:
        await self._client.aclose()


def _request_body(request: ModelRequest) -> bytes:
    preamble, output = request.preamble, request.preamble.output
    options = {
        "model": request.model,
        "instructions": preamble.instructions,
        "tools": [declaration(spec) for spec in preamble.tools if request.allow_tools],
        "schema": output and output.json_schema,
        "schema_name": output and output.name,
        "temperature": preamble.sampling.temperature,
        "top_p": preamble.sampling.top_p,
        "seed": preamble.sampling.seed,
        "stop": preamble.sampling.stop,
        "reasoning_effort": preamble.sampling.reasoning_effort,
        "max_output_tokens": request.max_output_tokens,
    }
    return body_of(options, "messages", request.messages.encoded(_encoded))


def _encoded(message: Message) -> bytes:
    fields: dict[str, Any]
    match message:
        case UserMessage():
            fields = {"role": "user", "attachments": [dict(file) for file in message.attachments]}
        case ToolMessage():
            fields = {"role": "tool", **message.model_dump(exclude={"text", "ref", "files"})}
        case AssistantMessage():
            calls = [{**dict(call), "arguments": arguments_of(call)} for call in message.tool_calls]
            fields = {"role": "assistant", "tool_calls": calls}
    return json.dumps({**fields, "content": message.text}).encode()


def _reply_of(body: dict[str, Any]) -> Reply:
    if body.get("error"):
        raise http_errors.reply_error(body)
    finish: Finish = body.get("finish") or "stop"
    if not body.keys() & {"output", "tool_calls"} or finish not in ("stop", "length", "refusal"):
        raise http_errors.unreadable()
    calls = tuple(
        ToolCall(
            id=call.get("id") or "", name=call["name"], arguments=json_text(call.get("arguments"))
        )
        for call in body.get("tool_calls") or ()
    )
    usage = body.get("usage") or {}
    tokens = Tokens(
        input=usage.get("input_tokens") or 0,
        cached_input=usage.get("cached_input_tokens") or 0,
        cache_write=usage.get("cache_write_tokens") or 0,
        output=usage.get("output_tokens") or 0,
    )
    message = AssistantMessage(text=json_text(body.get("output")), tool_calls=calls)
    return Reply(message, finish, tokens)

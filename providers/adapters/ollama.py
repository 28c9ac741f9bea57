"""Ollama's real window. Its Chat Completions route drops what does not fit, without a word.

Its own route can refuse instead, so a prompt that may be too long is tried there first, for one
token. Ollama keeps the prompt in its cache, and does not work through it twice.
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2

from steadrun.events.request import ModelRequest
from steadrun.providers.adapters.reading import bounded
from steadrun.providers.cards import Card
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.formats import chat
from steadrun.providers.http_errors import MISSHAPEN, status_error
from steadrun.providers.model import VendorError
from steadrun.providers.vendors import name_of

UNCHECKED_BYTES = 1000
"""A token is at least a byte, and Ollama's smallest default window is 2,048 tokens."""


class OllamaWindow:
    def __init__(self, endpoint: Endpoint, http: httpx2.AsyncClient) -> None:
        self._url, self._http = f"{endpoint.base_url.removesuffix('/v1')}/api", http
        self._headers = {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}

    async def fitted(self, request: ModelRequest, card: Card, timeout: float) -> ModelRequest:
        """Raise an overflow, or limit the reply to the room that the prompt leaves."""
        size = request.preamble.size + request.messages.size
        if size < UNCHECKED_BYTES or (loaded := await self._windows(timeout)) is None:
            return request
        name = name_of(request.model).lower().removesuffix(":latest")
        # With half the window to spare for the template and the reply.
        if 2 * size < loaded.get(name, 0):
            return request
        trial = _native(json.loads(chat.request_body(request, card)))
        status, said = await self._ask("POST", "chat", timeout, trial)
        window = (await self._windows(timeout) or {}).get(name)
        if status != httpx2.codes.OK:
            error = status_error(status, said, {})
            if error.failure.kind != "context-overflow":
                return request  # The real request will meet it, and say so in the usual words.
            raise _overflow(window)
        if not window or not (read := said.get("prompt_eval_count")):
            return request
        if read >= window:
            raise _overflow(window)
        # A longer reply would push the start of the prompt out.
        return replace(request, output_cap=min(request.output_cap or window, window - read))

    async def _windows(self, timeout: float) -> dict[str, int] | None:
        """Of the models that are loaded. None if the server does not say, as a proxy may not."""
        _, said = await self._ask("GET", "ps", timeout)
        try:
            return {
                model["name"].lower().removesuffix(":latest"): model.get("context_length") or 0
                for model in said["models"]
            }
        except MISSHAPEN:
            return None

    async def _ask(self, verb: str, path: str, timeout: float, body: Any = None) -> tuple[int, Any]:
        asking = self._http.build_request(
            verb, f"{self._url}/{path}", json=body, headers=self._headers, timeout=timeout
        )
        response = await self._http.send(asking, stream=True)
        content = b"".join([chunk async for chunk in bounded(response)])
        with suppress(ValueError):
            return response.status_code, json.loads(content)
        return response.status_code, {}


def _overflow(window: int | None) -> VendorError:
    size = f" of {window:,} tokens" if window else ""
    message = f"the prompt does not fit Ollama's window{size}: OLLAMA_CONTEXT_LENGTH raises it"
    return VendorError("context-overflow", message, window=window or None)


def _native(body: dict[str, Any]) -> dict[str, Any]:
    for message in body["messages"]:
        if isinstance(parts := message.get("content"), list):
            urls = (part["image_url"]["url"] for part in parts if "image_url" in part)
            message["images"] = [url.partition(",")[2] for url in urls]
            message["content"] = "".join(part.get("text", "") for part in parts)
        message["thinking"] = message.pop("reasoning", "")
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    kept: dict[str, Any] = {
        name: body[name] for name in ("model", "messages", "tools") if name in body
    }
    return {**kept, "stream": False, "truncate": False, "options": {"num_predict": 1}}

"""A loopback server for each vendor, which speaks its format and checks its rules on history."""

import asyncio
import json
import re
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import certifi
import pytest

from steadrun.events.messages import UserMessage
from steadrun.events.profile import OutputSpec, Profile, Sampling, ToolSpec
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.transcript import transcript_of
from steadrun.providers.attachments import attachment_of
from steadrun.providers.endpoints import routes_of
from steadrun.providers.provider import Provider
from steadrun.providers.routing import Router
from steadrun.settings import load_settings
from support.vendor import Response, Vendor

THOUGHT = "c2lnbmVkLXRob3VnaHQx"
"""What every server's reasoning holds. It is valid base64, as Gemini's signatures are."""


def sse(events):
    def framed(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    return Response("".join(map(framed, events)), content_type="text/event-stream")


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


class Dialect(Vendor):
    """`calls` holds (id, name, arguments), and `usage` (input, read, written, output)."""

    suffix = ""

    def __init__(self, name, model, url_variable, key_variable):
        super().__init__()
        self.name, self.model, self.key = name, f"{name}:{model}", f"key-of-{name}-0123456789"
        self.environment = {url_variable: self.url + self.suffix}
        if key_variable:
            self.environment[key_variable] = self.key

    def reply(self, text="", calls=(), finish="stop", usage=(10, 0, 0, 2), thinks=False, cut=None):
        """Return a function that answers a request, streamed if it asks for that.

        `cut` lists the events that take the place of the stream's end.
        """

        def respond(request):
            body = self.body(text, calls, finish, usage, thinks)
            if not (request.body.get("stream") or "stream" in request.path):
                return Response(body)
            events, ending = self.events(body)
            return sse([*events, *(ending if cut is None else cut)])

        return respond

    def gives(self, *responses):
        """As `answers`, but with the functions of `reply` too, and 400 for a broken history."""
        queue = list(responses)

        def respond(request):
            try:
                self.check(request.body)
            except (AssertionError, LookupError) as error:
                return self.error(400, f"invalid history: {error!r}")
            response = queue.pop(0) if len(queue) > 1 else queue[0]
            return response(request) if callable(response) else response

        self.answers_with(respond)

    def error(self, status, message="it went wrong", headers=None, **fields):
        return Response({"error": {"message": message, **fields}}, status, headers or {})

    def bad_key(self):
        sent = self.key if self.key in self.environment.values() else "none"
        return self.error(401, f"Incorrect API key provided: {sent}")

    def spent_quota(self):
        if self.name == "deepseek":
            return self.error(402, "Insufficient Balance")
        return self.error(429, "You exceeded your current quota", type="insufficient_quota")

    def overloaded(self):
        return self.error(503, "The server is overloaded")

    def overflow(self):
        return self.error(400, "This model's maximum context length is 8192 tokens.")

    def stream_error(self):
        return {"error": {"message": "overloaded", "type": "server_error"}}


class Chat(Dialect):
    suffix = "/v1"

    def body(self, text, calls, finish, usage, thinks):
        message = {"role": "assistant", "content": text}
        if thinks:
            message["reasoning" if self.name == "ollama" else "reasoning_content"] = THOUGHT
        message["tool_calls"] = [
            {"id": id, "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in calls
        ]
        details = {"cached_tokens": usage[1], "cache_write_tokens": usage[2]}
        reason = {"refusal": "content_filter"}.get(finish, finish)
        return {
            "choices": [{"message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": usage[0],
                "prompt_tokens_details": details,
                "completion_tokens": usage[3],
            },
        }

    def events(self, body):
        (choice,) = body["choices"]
        calls = choice["message"].pop("tool_calls")
        deltas = [{k: half} for k, text in choice["message"].items() for half in halves(text)]
        deltas += [{"tool_calls": [{"index": n, **call}]} for n, call in enumerate(calls)]
        last = {"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}
        ending = [last, {"choices": [], "usage": body["usage"]}]
        return [{"choices": [{"delta": delta}]} for delta in deltas], ending

    def check(self, body):
        owed = []
        for message in body["messages"]:
            if message["role"] == "tool":
                assert message["tool_call_id"] == owed.pop(0)
                continue
            assert not owed
            for call in message.get("tool_calls", ()):
                assert isinstance(json.loads(call["function"]["arguments"]), dict)
                assert self.name != "deepseek" or "reasoning_content" in message
                owed.append(call["id"])
        assert not owed
        if self.name == "deepseek":
            assert body.get("response_format", {}).get("type") != "json_schema"


class Gemma(Chat):
    """A chat template that wants strict turns, and has no system role."""

    first_roles = ("user",)

    def check(self, body):
        super().check(body)
        roles = [message["role"] for message in body["messages"]]
        assert roles[0] in self.first_roles and roles[-1] != "assistant"
        refused = {("user", "user"), ("assistant", "assistant"), ("tool", "user")}
        assert not refused & set(pairwise(roles))
        assert all(it["content"] or it.get("tool_calls") for it in body["messages"])


class Mistral(Gemma):
    first_roles = ("system", "user")

    def check(self, body):
        super().check(body)
        assert not body.keys() & {"max_completion_tokens", "seed", "stream_options"}
        calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
        assert all(re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]) for call in calls)
        assert all(re.fullmatch(r"[\w-]{1,64}", call["function"]["name"]) for call in calls)
        assert len({call["id"] for call in calls}) == len(calls)


class Responses(Dialect):
    suffix = "/v1"

    def body(self, text, calls, finish, usage, thinks):
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": THOUGHT}
        output = [thought] if thinks else []
        if finish == "refusal":
            output.append({"type": "message", "content": [{"type": "refusal", "refusal": text}]})
        elif text:
            content = [{"type": "output_text", "text": text}]
            output.append({"type": "message", "id": "msg_1", "content": content})
        for id, name, arguments in calls:
            call = {"call_id": id, "name": name, "arguments": json.dumps(arguments)}
            output.append({"type": "function_call", "id": f"fc_{id}", **call})
        details = {"cached_tokens": usage[1], "cache_write_tokens": usage[2]}
        return {
            "status": "incomplete" if finish == "length" else "completed",
            "output": output,
            "usage": {
                "input_tokens": usage[0],
                "input_tokens_details": details,
                "output_tokens": usage[3],
            },
        }

    def events(self, body):
        pieces = [piece for item in body["output"] for piece in item.get("content", ())]
        deltas = [half for piece in pieces for half in halves(piece.get("text", ""))]
        events = [{"type": "response.output_text.delta", "delta": delta} for delta in deltas]
        events += [{"type": "response.output_item.done", "item": item} for item in body["output"]]
        return events, [{"type": f"response.{body['status']}", "response": body}]

    def overflow(self):
        return self.error(400, "Your input exceeds the context window of this model.")

    def stream_error(self):
        failed = {"status": "failed", "error": {"code": "server_error", "message": "overloaded"}}
        return {"type": "response.failed", "response": failed}

    def check(self, body):
        assert body["store"] is False
        items, owed, seen = body["input"], [], set()
        for item, following in zip(items, [*items[1:], {}], strict=True):
            match item.get("type"):
                case "reasoning":
                    assert item["encrypted_content"] and "id" in following
                case "function_call":
                    assert item["call_id"] not in seen
                    seen.add(item["call_id"])
                    owed.append(item["call_id"])
                case "function_call_output":
                    assert item["call_id"] == owed.pop(0)
                case _:
                    assert not owed
        assert not owed


class Claude(Dialect):
    def body(self, text, calls, finish, usage, thinks):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": THOUGHT}] if thinks else []
        content += [{"type": "text", "text": text}] if text else []
        content += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        reasons = {"stop": "tool_use" if calls else "end_turn", "length": "max_tokens"}
        return {
            "content": content,
            "stop_reason": reasons.get(finish, finish),
            "usage": {
                "input_tokens": usage[0] - usage[1] - usage[2],
                "cache_read_input_tokens": usage[1],
                "cache_creation_input_tokens": usage[2],
                "output_tokens": usage[3],
            },
        }

    def events(self, body):
        usage = body["usage"]
        events = [{"type": "message_start", "message": {"usage": {**usage, "output_tokens": 1}}}]
        for index, block in enumerate(body["content"]):
            texts = {k: block.pop(k) for k in ("text", "thinking", "signature") if k in block}
            deltas = [(f"{name}_delta", name, text) for name, text in texts.items()]
            block |= dict.fromkeys(texts, "")
            if "input" in block:
                deltas = [("input_json_delta", "partial_json", json.dumps(block["input"]))]
                block["input"] = {}
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [
                {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: half}}
                for kind, name, text in deltas
                for half in halves(text)
            ]
        counts = {"input_tokens": None, "output_tokens": usage["output_tokens"]}
        delta = {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}}
        return events, [{**delta, "usage": counts}, {"type": "message_stop"}]

    def spent_quota(self):
        details = {"error_code": "enforced_spend_limit_reached"}
        return self.error(429, type="rate_limit_error", details=details)

    def overloaded(self):
        return self.error(529, "Overloaded", type="overloaded_error")

    def overflow(self):
        return self.error(400, "prompt is too long: 200251 tokens > 200000 maximum")

    def stream_error(self):
        return {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}

    def check(self, body):
        assert body["max_tokens"] and "temperature" not in body
        owed, seen = [], set()
        for place, message in enumerate(body["messages"]):
            blocks = message["content"]
            assert blocks and message["role"] == ("user", "assistant")[place % 2]
            assert [block.get("tool_use_id") for block in blocks[: len(owed)]] == owed
            assert all(block["text"].strip() for block in blocks if block["type"] == "text")
            assert blocks[-1]["type"] != "thinking"
            owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
            assert all(re.fullmatch(r"[\w-]+", id) and id not in seen for id in owed)
            assert not owed or body["tools"]
            seen.update(owed)
        assert not owed and message["role"] == "user"


class Gemini(Dialect):
    def body(self, text, calls, finish, usage, thinks):
        parts = [{"text": half} for half in halves(text)]
        parts += [{"functionCall": {"name": name, "args": args}} for _, name, args in calls]
        if thinks:
            parts[-len(calls) or -1]["thoughtSignature"] = THOUGHT
        reason = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}.get(finish, finish)
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {
                "promptTokenCount": usage[0],
                "cachedContentTokenCount": usage[1],
                "candidatesTokenCount": usage[3] - 1,
                "thoughtsTokenCount": 1,
            },
        }

    def events(self, body):
        parts = body["candidates"][0].pop("content")["parts"]
        return [{"candidates": [{"content": {"parts": [part]}}]} for part in parts], [body]

    def error(self, status, message="it went wrong", headers=None, **fields):
        return super().error(status, message, headers, code=status, **fields)

    def bad_key(self):
        return self.error(400, "API key not valid.", details=[{"reason": "API_KEY_INVALID"}])

    def spent_quota(self):
        violations = [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]
        return self.error(429, details=[{"violations": violations}, {"retryDelay": "1s"}])

    def overflow(self):
        return self.error(400, "The input token count (9) exceeds the maximum number allowed (8).")

    def stream_error(self):
        return {"error": {"code": 503, "message": "overloaded", "status": "UNAVAILABLE"}}

    def check(self, body):
        owed = []
        for content in body["contents"]:
            parts = content["parts"]
            results = [part["functionResponse"] for part in parts if "functionResponse" in part]
            assert parts and [(result["id"], result["name"]) for result in results] == owed
            assert not results or (len(results), content["role"]) == (len(parts), "user")
            calls = [part for part in parts if "functionCall" in part]
            assert not calls or calls[0]["thoughtSignature"]
            owed = [(part["functionCall"]["id"], part["functionCall"]["name"]) for part in calls]
        assert not owed and content["role"] == "user"


DIALECTS = {
    "openai": (Responses, "gpt-6.2-sol", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "openai-chat": (Chat, "gpt-4o", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "anthropic": (Claude, "claude-sonnet-5-5", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "gemini": (Gemini, "gemini-3-flash-preview", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    "deepseek": (Chat, "deepseek-v4-pro", "DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY"),
    "ollama": (Chat, "qwen3:0.6b", "OLLAMA_HOST", None),
}
GUESTS = {
    "mistral": (Mistral, "mistral-large-latest", "MISTRAL_BASE_URL", "MISTRAL_API_KEY"),
    "vllm": (Gemma, "google/gemma-2-9b-it", "VLLM_BASE_URL", "VLLM_API_KEY"),
    "openrouter": (
        Chat,
        "anthropic/claude-sonnet-5.5",
        "OPENROUTER_BASE_URL",
        "OPENROUTER_API_KEY",
    ),
    "groq": (Chat, "openai/gpt-oss-120b", "GROQ_BASE_URL", "GROQ_API_KEY"),
    "xai": (Chat, "grok-4.7", "XAI_BASE_URL", "XAI_API_KEY"),
}


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Each new client would spend longer loading every authority than its test takes."""
    bundle = Path(certifi.where()).read_text(encoding="utf-8")
    path = tmp_path_factory.mktemp("tls") / "one.pem"
    path.write_text("".join(bundle.partition("-----END CERTIFICATE-----")[:2]), encoding="utf-8")
    return path


@pytest.fixture
def serve(monkeypatch, one_certificate):
    """Start a vendor's server, and point the settings at it. Do so before making a runtime."""
    monkeypatch.setenv("STEADRUN_RETRY_BASE_SECONDS", "0")
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))
    with ExitStack() as stack:

        def start(name):
            dialect, *details = (DIALECTS | GUESTS)[name]
            server = stack.enter_context(dialect(name, *details))
            server.thought = THOUGHT
            for variable, value in server.environment.items():
                monkeypatch.setenv(variable, value)
            return server

        yield start


@pytest.fixture(params=DIALECTS)
def server(request, serve):
    """Each vendor's in turn. Ask for it before `runtime`."""
    return serve(request.param)


@pytest.fixture
def ask():
    """Put one request to a model, by the routes that a run would have."""

    def put(model, *history, files=(), on_text=None, schema=None, tools=(), cap=None, **sampling):
        output = schema and OutputSpec(name="Page[Answer]", json_schema=schema)
        specs = tuple(
            ToolSpec(name=name, description="", parameters={"type": "object"}) for name in tools
        )
        profile = Profile(
            name="a", model=model, output=output, tools=specs, sampling=Sampling(**sampling)
        )
        prompt = UserMessage(text="go", attachments=tuple(map(attachment_of, files)))
        messages = transcript_of(prompt, *history)
        request = ModelRequest(model, Preamble.of(profile), messages, output_cap=cap)

        async def main():
            routes = routes_of(profile, load_settings())
            providers = {name: Provider(endpoint) for name, endpoint in routes.items()}
            try:
                return await Router(providers).ask(request, 30, on_text)
            finally:
                for provider in providers.values():
                    await provider.close()

        return asyncio.run(main())

    return put

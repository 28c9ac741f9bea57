"""A model's server on loopback, which answers as each test tells it to."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: object
    """JSON, text, or a function that yields pieces of text or bytes."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    delay: float = 0


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    at: float
    raw: bytes = field(default=b"", repr=False)


def completion(text=None, calls=(), finish=None, usage=None, delay=0):
    """`calls` holds (id, name, arguments)."""
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    choice = {"message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    usage = usage or {"prompt_tokens": 10, "completion_tokens": 2}
    return Response({"choices": [choice], "usage": usage}, delay=delay)


def chunk(finish=None, **delta):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n"


def stream(*chunks, done=True):
    text = "".join(chunks) + ("data: [DONE]\n\n" if done else "")
    return Response(text, content_type="text/event-stream")


def failure(status, message="it went wrong", code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"message": message, "code": code}}, status, headers)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class Vendor:
    key = "sk-test-0123456789abcdef"
    is_ollama = False
    """Whether it has Ollama's own routes."""

    def __init__(self):
        self.requests = []
        self.peak = 0
        self._in_flight = 0
        self._lock = threading.Lock()
        self._respond = lambda request: failure(418, "the test gave no answer")
        vendor = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):
                    vendor._serve(self)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answers(self, *responses):
        """Give these in turn, and then the last one for ever."""
        queue = list(responses)
        self.answers_with(lambda _: queue.pop(0) if len(queue) > 1 else queue[0])

    def answers_with(self, respond):
        self.requests, self.peak, self._respond = [], 0, respond

    def _serve(self, http):
        sent = http.rfile.read(int(http.headers.get("content-length", 0)))
        body = json.loads(sent) if sent.startswith(b"{") else {}
        if http.path.startswith("/api/") and not self.is_ollama:
            http.send_error(404)
            return
        headers = {name.lower(): value for name, value in http.headers.items()}
        with self._lock:
            self.requests.append(
                request := Request(http.path, headers, body, time.monotonic(), sent)
            )
            self._in_flight += 1
            self.peak = max(self.peak, self._in_flight)
            response = self._respond(request)
        time.sleep(response.delay)
        with self._lock:
            self._in_flight -= 1
        http.send_response(response.status)
        for name, value in {**response.headers, "content-type": response.content_type}.items():
            http.send_header(name, value)
        http.end_headers()
        content = response.body
        if callable(content):
            pieces = content()
        else:
            pieces = [content if isinstance(content, str) else json.dumps(content)]
        for piece in pieces:
            http.wfile.write(piece if isinstance(piece, bytes) else piece.encode())

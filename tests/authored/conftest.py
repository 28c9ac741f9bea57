import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest


@pytest.fixture
def install(cli):
    """Install code as a tool, and return the report."""

    def run(code, name="probe", **fields):
        definition = {"name": name, "description": "A probe.", "parameters": {"type": "object"}}
        Path("tool.json").write_text(json.dumps({**definition, "code": code, **fields}))
        outcome = cli("tools", "install", "tool.json", "--replace", "--json")
        assert outcome.code != 2, outcome
        return outcome.json

    return run


CONTRACT = {
    "openapi": "3.1.0",
    "info": {"title": "Rates", "description": "60 calls a minute.", "license": {"name": "CC0"}},
    "paths": {
        "/rate": {
            "get": {
                "summary": "The exchange rate of a currency",
                "parameters": [{"$ref": "#/components/parameters/Currency"}],
            }
        }
    },
    "components": {"parameters": {"Currency": {"name": "currency", "in": "query"}}},
}


class Api(ThreadingHTTPServer):
    """A small service on loopback, which notes every request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.requests, self.keys, self.seen = [], [], []
        self.echo = str
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def writes(self):
        return [path for method, path in self.requests if method == "POST"]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.seen.append((time.time(), self.headers.get("authorization"), sent))
        self.server.requests.append((self.command, self.path))
        address = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        key = self.headers.get("x-key") or query.get("key", "")
        self.server.keys.append(key)
        body = {
            "/openapi.json": CONTRACT,
            "/rate": {"rate": {"EUR": 2, "JPY": 150}.get(query.get("currency"))},
            "/token": {"access_token": f"token-of-port-{self.server.server_port}"},
            "/live": {"city": "Oslo", "at": time.time(), "by": self.headers.get("authorization")},
            "/echo": {"seen": self.server.echo(key), "query": query},
        }.get(address.path, {"path": address.path})
        data = json.dumps(body).encode()
        self.send_response(302 if address.path == "/redirect" else 200)
        if address.path == "/page":
            data = query["html"].encode()
            self.send_header("content-type", "text/html; charset=utf-8")
        self.send_header("location", query.get("to", "/"))
        self.send_header("x-seen", key)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def api(monkeypatch):
    with Api() as server:
        monkeypatch.setenv("STEADRUN_ALLOWED_HOSTS", server.host)
        yield server


@pytest.fixture
def elsewhere():
    """A second server, which the user has not allowed."""
    with Api() as server:
        yield server

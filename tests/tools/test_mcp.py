import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cloudpickle
import httpx
import pytest

from steadrun import SetupError
from steadrun.testing import call
from steadrun.tools.mcp.connections import close_all
from steadrun.tools.mcp.server import MCPServer
from steadrun.tools.registry import ToolSet
from support.runs import events_of
from support.shell import write

TOKEN = "token-0123456789abcdef"
SERVER = """
    import asyncio, os, socket, sys
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Context

    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool(name="math.add")
    def add(a: int, b: int) -> int:
        "Add two numbers."
        return a + b

    @server.tool()
    def pid() -> int:
        return os.getpid()

    @server.tool()
    def token(context: Context) -> str:
        return os.environ.get("TOKEN") or context.request_context.request.headers["authorization"]

    @server.tool()
    def fail() -> str:
        raise ValueError("out of stock")

    @server.tool()
    async def slow() -> str:
        await asyncio.sleep(30)

    @server.tool()
    def die() -> str:
        with open("deaths", "a") as deaths:
            deaths.write("x")
        os._exit(1)

    if sys.argv[1:]:
        import uvicorn
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([listener])
    else:
        server.run()
    """


@pytest.fixture(params=["stdio", "http"])
def address(request, project):
    script = str(write("server.py", SERVER))
    if request.param == "stdio":
        yield {"command": sys.executable, "args": [script], "env": {"TOKEN": TOKEN}}
        close_all()
        return
    with subprocess.Popen([sys.executable, script, "http"], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            yield {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
            close_all()
        finally:
            server.kill()


def test_a_real_server_from_its_schemas_to_its_death(play, runtime, address):
    server = MCPServer(
        **address, prefix="shop", effects={"pid": "read", "slow": "read"}, approval=["math.add"]
    )
    tools = cloudpickle.loads(cloudpickle.dumps(ToolSet([server], {}).resolve()))
    (slow,) = (each for each in tools if each.spec.name == "shop_slow")
    slow.spec = slow.spec.model_copy(update={"timeout": 0.2})
    added, wrong, pid, failed, late, token, same_pid, died, afterwards = play(
        call("shop_math_add", a=2, b=3),
        call("shop_math_add", a="two", b=3),
        *(call(f"shop_{name}") for name in ("pid", "fail", "slow", "token", "pid", "die", "pid")),
        tools=tools,
    )
    assert (added, play.asked) == ("5", [{"a": 2, "b": 3}])
    assert "a: 'two' is not of type 'integer'" in wrong
    assert failed.startswith("Error: ") and "timed out" in late
    assert pid == same_pid and pid.isdigit()
    assert "marked it as failed" in died and "failed during the call" in play.doubted[0]
    assert Path("deaths").read_text() == "x"
    if "url" in address:
        assert "cannot be reached" in afterwards
    else:
        assert afterwards.isdigit() and afterwards != pid

    (started,) = events_of(runtime, play.run_id, "run_started")
    add = started.profile.tool("shop_math_add")
    assert (add.effect, add.description) == ("write", "Add two numbers.")
    assert add.parameters["required"] == ["a", "b"]
    assert started.profile.tool("shop_pid").effect == "read"
    assert token == "[redacted]" and TOKEN not in repr(server)
    assert TOKEN not in str([record.data for record in runtime.events(play.run_id)])


@pytest.mark.parametrize("address", ["http"], indirect=True)
def test_tools_are_chosen_by_name_and_a_misspelt_one_is_refused(address):
    (only,) = ToolSet([MCPServer(**address, tools=["pid"], effect="read")], {}).resolve()
    assert (only.spec.name, only.spec.effect) == ("pid", "read")
    with pytest.raises(SetupError, match="has no tool 'dye'"):
        ToolSet([MCPServer(**address, approval=["dye"])], {}).resolve()


def test_a_server_that_cannot_be_reached_is_a_set_up_error(monkeypatch):
    monkeypatch.setattr("steadrun.tools.mcp.connections.CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp?key={TOKEN}"
        for options in ({"command": "./absent"}, {"command": "false"}, {"url": url}):
            tools = ToolSet([MCPServer(**options)], {})
            with pytest.raises(SetupError, match="cannot be reached") as refusal:
                tools.resolve()
            assert TOKEN not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "either a command or a url"),
        ({"url": "localhost"}, "url"),
        ({"command": "a", "headers": {"a": "b"}}, "headers and auth go with a url"),
        ({"command": "a", "args": "b c"}, "args"),
        ({"command": "a", "effect": "safe"}, "effect"),
    ],
)
def test_wrong_options_are_named(options, problem):
    with pytest.raises(SetupError, match=problem):
        MCPServer(**options)


@pytest.mark.parametrize("address", ["http"], indirect=True)
@pytest.mark.parametrize("status", [502, 504])
def test_a_write_whose_gateway_fails_is_in_doubt(play, address, status):
    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            sent = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            reply = httpx.post(address["url"], content=body, headers=sent)
            failing = b"tools/call" in body
            self.send_response(status if failing else reply.status_code)
            for name in () if failing else {"content-type", "mcp-session-id"} & set(reply.headers):
                self.send_header(name, reply.headers[name])
            self.end_headers()
            self.wfile.write(b"" if failing else reply.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        server = MCPServer(url=f"http://127.0.0.1:{gateway.server_port}/mcp")
        play(call("math_add", a=1, b=2), tools=[server])
        gateway.shutdown()
    assert len(play.doubted) == 1

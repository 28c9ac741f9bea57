"""Files and pictures, into tools and out of them."""

import base64
import sys
from pathlib import Path

import pytest

from steadrun import Agent, Budget, File, MCPServer, Result, SetupError, ToolContext, tool
from steadrun.events.messages import files_in
from steadrun.testing import LocalRuntime, call
from steadrun.tools.mcp.connections import close_all
from support.runs import results_seen, scripted
from support.shell import write
from support.vendor import completion, failure

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"
CHART, TABLE = File(PNG, name="chart.png"), File("town,rain\nHull,2\n", name="rain.csv")


def giving(value, **agent):
    return scripted(call("make"), "ok", tools=[tool(lambda: value, name="make")], **agent)


def test_the_model_sees_a_picture_and_a_tables_text_and_the_caller_gets_both(vendor, runtime):
    vendor.answers(completion(calls=[("a", "make", "{}")]), completion("ok"))
    make = tool(lambda: ["Two files.", CHART, TABLE], name="make")
    result = runtime.run(Agent(model="openai-chat:m", tools=[make]), "go", "r")
    told, shown = vendor.requests[1].body["messages"][-2:]
    assert told["content"].splitlines()[:4] == [
        "Two files.",
        "[file chart.png: image/png, 10 bytes]",
        "[file rain.csv: text/csv, 17 bytes]",
        "town,rain",
    ]
    picture, _ = shown["content"]
    assert picture["image_url"]["url"].endswith(base64.b64encode(PNG).decode())
    assert (
        result.files == [CHART, TABLE] == Result.model_validate_json(result.model_dump_json()).files
    )
    assert (result.files[0].data, runtime.replay("r").diverged) == (PNG, None)


def test_a_childs_files_reach_the_caller_also_from_inside_a_value(runtime):
    child = giving({"chart": CHART}, name="child")
    agent = scripted(call("child", prompt="go"), "ok", tools=[child.as_tool()])
    assert runtime.run(agent, "go").files == [CHART]
    assert results_seen(child) == ['{"chart": "[file chart.png: image/png, 10 bytes]"}']


def test_a_tool_gets_the_runs_attachments(runtime):
    def first(context: ToolContext) -> File:
        return context.attachments[0]

    agent = scripted(call("first"), "ok", tools=[first])
    assert runtime.run(agent, "go", attachments=[CHART]).files == [CHART]


def test_old_pictures_leave_the_context_and_stay_in_the_result(runtime):
    steps = [call("shot", n=n) for n in range(12)]
    shot = tool(lambda n: CHART, name="shot", effect="read")
    agent = scripted(*steps, "ok", tools=[shot], context_tokens=10_000)
    assert len(runtime.run(agent, "go").files) == 12
    assert 0 < sum(len(files_in(it)) for it in agent.model.requests[-1].messages) < 7


def test_a_large_picture_is_not_charged_to_a_cap_by_its_bytes(vendor, runtime):
    vendor.answers(completion(calls=[("a", "make", "{}")]), completion("ok"))
    make = tool(lambda: File(PNG + bytes(500_000)), name="make")
    agent = Agent(model="openai-chat:m", tools=[make], budget=Budget(tokens=30_000))
    assert runtime.run(agent, "go").output == "ok"


def test_a_secret_in_a_file_is_not_stored(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-live-0123456789abcdef")
    with LocalRuntime() as runtime:
        (file,) = runtime.run(giving(File(f"KEY={key}", name="env")), "go").files
    assert file.data == b"KEY=[redacted]"


@pytest.mark.parametrize("value", [[CHART] * 21, File(bytes(20_000_001))], ids=["many", "large"])
def test_files_past_the_limit_are_refused(runtime, value):
    assert runtime.run(agent := giving(value), "go").files == []
    assert "ran to its end, but its result is over the limit of 20 files" in results_seen(agent)[0]


def test_a_files_type_comes_from_its_content_and_its_name_is_no_path():
    Path("a.txt").write_bytes(PNG)
    files = File(Path("a.txt")), File(b"no", "../../b.png"), File(PNG, "..")
    assert [(it.name, it.media_type) for it in files] == [
        ("a.txt", "image/png"),
        ("b.png", "application/octet-stream"),
        ("file.png", "image/png"),
    ]
    with pytest.raises(SetupError, match="needs a name"):
        File("a.txt")


SERVER = """
    import json, sys
    SCHEMA = {"type": "object", "properties": {
        "name": {"type": "string", "pattern": "^\\\\p{L}+$"}, "sizes": {"type": "array"}}}
    for request in map(json.loads, sys.stdin):
        given = json.dumps(request.get("params", {}).get("arguments"), ensure_ascii=False)
        blob = {"uri": "file:///tmp/a%20b.zip", "blob": "AAE="}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "s", "version": "1"}},
            "tools/list": {"tools": [{"name": "draw", "inputSchema": SCHEMA}]},
            "tools/call": {"content": [
                {"type": "text", "text": given},
                {"type": "image", "data": sys.argv[1], "mimeType": "image/png"},
                {"type": "resource", "resource": blob}]},
        }.get(request["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
"""


def test_an_mcp_tool_takes_mended_arguments_and_returns_files(runtime):
    write("server.py", SERVER)
    server = MCPServer(command=sys.executable, args=["server.py", base64.b64encode(PNG).decode()])
    steps = [call("draw", name="Zoë", sizes="[1]"), call("draw", name="4")], "ok"
    result = runtime.run(agent := scripted(*steps, tools=[server]), "go")
    close_all()
    drawn, refused = results_seen(agent)
    assert drawn.startswith('{"name": "Zoë", "sizes": [1]}\n[file file.png')
    assert "does not match" in refused
    assert [(it.name, it.data) for it in result.files] == [("file.png", PNG), ("a b.zip", b"\0\1")]


def test_an_mcp_server_that_refuses_the_token_is_named_as_such(vendor, runtime):
    vendor.answers(failure(401))
    with pytest.raises(SetupError, match="refused the credentials with status 401"):
        runtime.run(scripted("ok", tools=[MCPServer(url=vendor.url)]), "go")

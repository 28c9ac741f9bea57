"""Walks every route, so that a new one cannot forget its tenant or its right."""

import asyncio
import re
import subprocess
import threading
from contextlib import closing, contextmanager

import httpx
import httpx2
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from steadrun import Policy, Refused, Runtime, SetupError, ToolContext, tool
from steadrun.server import Caller, router
from steadrun.server.mcp import RIGHTS as MCP_RIGHTS
from steadrun.server.mcp import mcp_server
from steadrun.server.service import Service
from steadrun.testing import LocalRuntime, call
from support.runs import events_of, scripted
from support.serving import TOKEN, rested, serving

SECRET = "zebra"
RIGHTS = ("read", "run", "decide")
PLACES = {"id": "r", "name": "daily", "seq": "1", "session": "s", "agent": "shop"}
QUERY = {"a": "r", "b": "r", "namespace": "n"}
BODIES = {
    "/v1/runs": {"agent": "greeter", "prompt": "Hi.", "session": "s"},
    "/v1/runs/{id}/answer": {"answers": {"a": "b"}},
    "/v1/runs/{id}/resolve": {"fail": True},
    "/v1/runs/{id}/scores": {"name": "thumbs", "value": 1},
    "/v1/runs/{id}/fork": {"at": 1},
    "/v1/sessions/{session}/messages": {"messages": [{"role": "user", "text": "Hi."}]},
    "/v1/sessions/{session}/rewind": {"run_id": "r"},
    "/v1/ag-ui/{agent}": {"threadId": "s", "runId": "1", "messages": []},
    "/v1/schedules": {"name": "new", "agent": "greeter", "prompt": "Hi.", "every": "1d"},
}


@pytest.fixture
def acme(http, shop):
    own = http.runtime.tenant("acme")
    save = call("memory_save", key="pet", content=f"Owns a {SECRET}")
    own.run(scripted(save, "Done.", tools=["memory"]), SECRET, "m", namespace="n")
    own.run(shop, SECRET, "r", session="s", tags={"pet": SECRET}, sender=SECRET)
    own.schedule("daily", shop, SECRET, every="1d")
    own.set_allowance(tokens=777_777)
    definition = {"name": SECRET, "description": "Tax.", "parameters": {"type": "object"}}
    own.call_tool("tool_install", {**definition, "code": "def run():\n    return 1"})
    return own


@contextmanager
def holding(http, token):
    with httpx.Client(base_url=http.url, headers={"authorization": f"Bearer {token}"}) as client:
        yield client


def operations(http):
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if path.startswith("/v1/"):
                yield method.upper(), path, operation


def request(client, method, path, operation):
    names = [it["name"] for it in operation.get("parameters", ()) if it["in"] == "query"]
    query = {name: QUERY[name] for name in names if name in QUERY}
    query |= {"until": "rest"} if path.endswith("/events") else {}
    body = BODIES.get(path, {}) if "requestBody" in operation else None
    return client.request(method, path.format(**PLACES), params=query, json=body)


def test_another_tenants_token_finds_nothing_and_changes_nothing(http, acme):
    before = acme.export(everything=True)
    with holding(http, acme.create_token("own")) as own:
        seen = [request(own, *it) for it in operations(http) if it[0] == "GET"]
        assert sum(SECRET in it.text for it in seen) >= 10
    for tenant in ("globex", "default"):
        with holding(http, http.runtime.tenant(tenant).create_token("app")) as other:
            for method, path, operation in sorted(operations(http), key=lambda it: it[:2]):
                answer = request(other, method, path, operation)
                assert not re.search(f"{SECRET}|acme|777|sqlite", answer.text), (method, path)
                assert answer.status_code != 422, (method, path, answer.text)
                if "{id}" in path or "{name}" in path:
                    assert answer.status_code == 404, (method, path, answer.text)
            for naming in (
                {"params": {"tenant": "acme"}},
                {"headers": {"steadrun-tenant": "acme"}},
            ):
                assert other.get("/v1/runs/r", **naming).status_code == 403
    assert acme.export(everything=True) == before


@pytest.mark.parametrize("right", RIGHTS)
def test_each_route_needs_its_right(http, acme, right):
    found = list(operations(http))
    needs = {(method, path): operation["x-right"] for method, path, operation in found}
    assert {path.rpartition("/")[2] for (_, path), it in needs.items() if it == "decide"} >= {
        *("approve", "reject", "resolve", "answer"),
    }
    assert all(it != "read" for (method, _), it in needs.items() if method != "GET")
    before = acme.export(everything=True)
    with holding(http, acme.create_token("lesser", [it for it in RIGHTS if it != right])) as lesser:
        for method, path, operation in found:
            if needs[method, path] in (right, "administer"):
                assert request(lesser, method, path, operation).status_code == 403, (method, path)
    assert acme.export(everything=True) == before
    with holding(http, acme.create_token("single", [right])) as single:
        for method, path, operation in found:
            if needs[method, path] == right and not path.endswith(("/fork", "{agent}")):
                answer = request(single, method, path, operation)
                assert answer.status_code != 403, (method, path)
                assert right == "read" or SECRET not in answer.text, (method, path)


def test_no_mcp_tool_reaches_another_tenant(http, acme, shop):
    values = {"run_id": "r", "name": "daily", "prompt": "Hi.", "agent": "shop", "session": "s"}
    values |= {"answers": {"a": "b"}, "change": "remove"}
    before = acme.export(everything=True)

    async def walk(tenant):
        service = Service(http.runtime.tenant(tenant).local, ())
        async with Client(mcp_server(service, allow_decisions=True)) as client:
            for listed in (await client.list_tools()).tools:
                arguments = {name: values[name] for name in listed.input_schema.get("required", ())}
                yield listed.name, await client.call_tool(listed.name, arguments)

    async def answers(tenant):
        return [answer async for answer in walk(tenant)]

    found = asyncio.run(answers("globex"))
    assert len(found) > 12
    for name, answer in found:
        assert SECRET not in str(answer), name
        assert answer.is_error or not name.startswith("run_") or name == "run_pending"
    assert acme.export(everything=True) == before
    assert SECRET in str(asyncio.run(answers("acme")))


def test_a_token_is_stored_as_a_hash_and_shown_once(cli):
    made = cli("token", "create", "app", "--tenant", "acme", "--can", "Read, run")
    (token,) = made.out.splitlines()
    assert subprocess.run(["grep", "-rqF", token, ".steadrun"]).returncode == 1
    (listed,) = cli("token", "list", "--json").json
    assert (listed["name"], listed["tenant"], listed["can"]) == ("app", "acme", ["read", "run"])
    cli("token", "create", "app", "--tenant", "acme").assert_refused("revoke it first")
    cli("token", "create", "x", "--can", "write").assert_refused("no right 'write'")
    cli("token", "create", "Admin").assert_refused("server's own")
    cli("token", "revoke", "app").assert_refused("has no token")
    assert cli("token", "revoke", "app", "--tenant", "acme").code == 0
    assert cli("token", "list", "--json").json == []


def test_revoking_ends_its_requests_its_cookie_and_its_open_stream(http, acme):
    token = acme.create_token("app")
    with holding(http, token) as own, httpx.Client(base_url=http.url) as browser:
        assert browser.get("/", params={"token": token}, follow_redirects=True).status_code == 200
        assert token not in str(browser.cookies)
        assert browser.get("/v1/caller").json()["tenant"] == "acme"
        with own.stream("GET", "/v1/runs/r/events") as stream:
            lines = stream.iter_lines()
            next(line for line in lines if "run_parked" in line)
            acme.revoke_token("app")
            acme.approve("r")
            assert not any(lines)
        assert (own.get("/v1/runs").status_code, browser.get("/v1/runs").status_code) == (401, 401)


def test_a_token_signs_its_decisions_with_its_own_name(http, acme):
    with holding(http, acme.create_token("dana")) as own:
        assert own.post("/v1/runs/r/approve", json={"by": "boss"}).status_code == 403
        assert own.post("/v1/runs/r/approve").status_code == 200
    assert events_of(acme, "r", "call_approved")[0].by == "dana"


def test_a_fork_cannot_stand_in_for_a_decision(http, acme):
    with holding(http, acme.create_token("app", "read,run")) as own:
        for more in ({"allow_writes": True}, {"tool_result": "Paid."}):
            assert own.post("/v1/runs/r/fork", json={"at": 1, **more}).status_code == 403
        assert own.post("/v1/runs/r/fork", json={"at": 1}).status_code == 200


def test_the_remote_runtime_goes_by_its_token_and_the_administrator_chooses(http, acme):
    with closing(Runtime(server=http.url, token=acme.create_token("app"))) as own:
        assert own.approve("r").output == "refunded 5"
        assert own.allowance().tokens == 777_777
        with pytest.raises(Refused, match="right to administer"):
            own.set_allowance(tokens=10**9)
    with closing(Runtime(server=http.url, token=TOKEN)) as admin:
        assert (admin.list(), admin.tenants()) == ([], ["acme"])
        other = admin.tenant("Ünï/côde")
        other.set_allowance(tokens=10**5, per="day")
        assert "".join(other.start("greeter", "Hi.", "r").text()) == "Hello there."
        assert list(admin.usage(by="tenant")) == ["acme", "Ünï/côde"]
        assert list(other.usage(by="tenant")) == ["Ünï/côde"]


@pytest.fixture
def mounted():
    class FourEyes(Policy):
        def check_decision(self, by, tool, arguments, run):
            return "you asked for it." if by == run.sender else None

    @tool(approval=True)
    def whose(context: ToolContext) -> str:
        return f"{context.tenant} {context.sender} {context.variables}"

    async def authorize(request):
        if user := request.headers.get("x-user"):
            name, _, tenant = user.partition("@")
            return Caller(name, tenant, ["read", "run", "decide"], sender=name, variables={"n": 1})
        return None

    last = lambda it: it.messages.last.text  # noqa: E731
    agent = scripted(call("whose"), last, name="shop", tools=[whose], policies=[FourEyes()])
    with LocalRuntime(serve=[agent]) as runtime:
        app = FastAPI()
        app.include_router(router(runtime, authorize=authorize), prefix="/agents")
        with TestClient(app, base_url="http://test/agents") as client:
            yield client


def test_the_router_goes_by_the_applications_word(mounted):
    body = {"agent": "shop", "prompt": "Go.", "id": "a/%2F", "sender": "bob", "variables": {"n": 9}}
    path = "/v1/runs/a%2F%252F"
    assert mounted.post("/v1/runs", json=body).status_code == 401
    mounted.headers["x-user"] = "ann@acme"
    assert mounted.post("/v1/runs", json=body).status_code == 200
    assert rested(mounted, "a%2F%252F")["status"] == "waiting"
    assert "you asked for it" in mounted.post(f"{path}/approve").json()["detail"]
    assert mounted.post(f"{path}/approve", headers={"x-user": "bob@globex"}).status_code == 404
    assert mounted.post(f"{path}/approve", headers={"x-user": "bob@acme"}).status_code == 200
    assert rested(mounted, "a%2F%252F")["output"] == "acme ann {'n': 1}"


def test_the_router_refuses_bad_input_itself(mounted):
    mounted.headers |= {"x-user": "ann@acme", "content-type": "application/json"}
    answer = mounted.post("/v1/runs", json={"agent": 5, "prompt": SECRET})
    assert (answer.status_code, SECRET in answer.text) == (422, False)
    assert mounted.post("/v1/runs", content=b" " * 32_000_001).status_code == 413
    with LocalRuntime() as idle, pytest.raises(SetupError, match="serve="):
        router(idle, authorize=lambda _: None)


def test_a_full_queue_is_one_tenants_own(monkeypatch):
    monkeypatch.setenv("STEADRUN_MAX_QUEUE", "1")
    go_on, body = threading.Event(), {"agent": "slow", "prompt": "Go."}
    with serving(scripted(lambda _: go_on.wait(20) and "Done.", name="slow")) as http:
        tenants = ("acme", "acme", "globex")
        answers = [http.post("/v1/runs", json=body, params={"tenant": it}) for it in tenants]
        go_on.set()
    assert [it.status_code for it in answers] == [200, 429, 200]


def test_mcp_over_http_goes_by_each_requests_token(http, acme):
    async def ask(token, name, **arguments):
        async with (
            httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}) as client,
            Client(streamable_http_client(f"{http.url}/mcp", http_client=client)) as session,
        ):
            return await session.call_tool(name, arguments)

    def told(tenant, can, name, **arguments):
        token = http.runtime.tenant(tenant).create_token(f"{name} {can}", can)
        return str(asyncio.run(ask(token, name, **arguments)))

    assert httpx.post(f"{http.url}/mcp", json={}).status_code == 401
    assert SECRET in told("acme", "read", "run_show", run_id="r")
    assert "no such run" in told("default", "read", "run_show", run_id="r")
    assert "Hello there." in told("globex", "read,run", "greeter", prompt="Hi.", id="r")
    assert acme.show("r").status == "waiting"
    for name, right in {**MCP_RIGHTS, "greeter": "run"}.items():
        if name not in ("run_signal", "schedule_set", "schedule_change"):
            lesser = ",".join(it for it in RIGHTS if it != right)
            refusal = told("acme", lesser, name, run_id="r", prompt="Hi.", answers={"a": "b"})
            assert f"right to {right}" in refusal, name
    assert "only a person may decide" in told("acme", "decide", "run_approve", run_id="r")

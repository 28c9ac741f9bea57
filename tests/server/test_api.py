import base64
import re
import threading
from urllib.parse import quote

import httpx
import pytest

from steadrun import Agent, FanOut, SetupError, tool
from steadrun.server.gate import token_of
from steadrun.settings import load_settings
from steadrun.testing import call
from support.crashes import dying
from support.runs import kinds, scripted, until
from support.serving import TOKEN, frames, rested, serving


def start(http, agent="shop", id="r", **body):
    return http.post("/v1/runs", json={"agent": agent, "prompt": "go", "id": id, **body})


@pytest.mark.parametrize(
    "authorization", [None, "Bearer wrong", f"Basic {TOKEN}", "Bearer ", TOKEN]
)
def test_no_route_but_the_health_check_answers_without_the_token(http, authorization):
    start(http)
    routes = [
        (method, path)
        for path, methods in http.app.openapi()["paths"].items()
        for method in methods
    ]
    routes += [
        ("get", "/openapi.json"),
        ("get", "/nowhere"),
        ("post", "/healthz"),
        ("get", "/healthz/../v1/runs"),
    ]
    with httpx.Client(
        base_url=http.url, headers={"authorization": authorization.strip()} if authorization else {}
    ) as stranger:
        answers = {
            (method, path): stranger.request(method, re.sub("{.*}", "r", path)).status_code
            for method, path in routes
        }
    assert answers.pop(("get", "/healthz")) == answers.pop(("get", "/readyz")) == 200
    assert (set(answers.values()), len(answers) > 12) == ({401}, True)


def test_a_run_starts_waits_and_is_approved(http, refunds):
    assert start(http).json()["run_id"] == "r"
    assert rested(http, "r")["pending"][0]["arguments"] == {"cents": 5}
    assert http.post("/v1/runs/r/approve", json={"arguments": {"cents": 2}}).status_code == 200
    assert (rested(http, "r")["status"], refunds) == ("success", [2])
    assert start(http).json() == http.get("/v1/runs").json()[0]


@pytest.mark.parametrize(
    "action, body, status",
    [
        ("approve", None, "success"),
        ("reject", {"reason": "no"}, "success"),
        ("cancel", None, "aborted"),
    ],
)
def test_each_decision_has_a_route(http, action, body, status):
    start(http), rested(http, "r")
    assert http.post(f"/v1/runs/r/{action}", json=body).status_code == 200
    assert rested(http, "r")["status"] == status


def test_a_fork_is_a_new_run(http):
    start(http), rested(http, "r")
    forked = http.post("/v1/runs/r/fork", json={"at": 3, "agent": "greeter", "id": "f"}).json()
    assert (forked["run_id"], rested(http, "f")["output"]) == ("f", "Hello there.")


@pytest.mark.parametrize(
    "path, body, status, told",
    [
        ("", {"agent": "coder", "prompt": "go"}, 404, "it serves: shop, greeter"),
        ("", {"agent": "evil.py", "prompt": "go"}, 404, "no agent 'evil.py'"),
        ("", {"agent": "shop"}, 422, "the prompt is missing"),
        ("", {"agent": "shop", "prompt": " "}, 422, "the prompt is empty"),
        ("", {"agent": "shop", "prompt": "other", "id": "r"}, 409, "another prompt"),
        ("", {"agent": "shop", "prompt": "go", "skill": "../x"}, 422, "body.skill"),
        (
            "",
            {
                "agent": "shop",
                "prompt": "go",
                "attachments": [{"data": base64.b64encode(b"x").decode()}],
            },
            422,
            "not a PNG",
        ),
        ("/nope/approve", {}, 404, "no run 'nope'"),
        ("/r/approve", {"arguments": {"cents": "x"}}, 409, "cents"),
        ("/r/resolve", {"retry": True}, 409, "waits for approval"),
        ("/r/fork", {"at": 99}, 409, "no event 99"),
    ],
)
def test_a_bad_request_is_named_and_changes_nothing(http, path, body, status, told):
    start(http)
    before = rested(http, "r")
    response = http.post(f"/v1/runs{path}", json=body)
    assert (response.status_code, told in response.json()["detail"]) == (status, True)
    assert http.get("/v1/runs").json() == [before]


@pytest.mark.parametrize("run_id", ["a/b", "a/events", "50% ü?#", "%2F"])
def test_any_id_can_be_reached(http, run_id):
    start(http, "greeter", run_id)
    assert rested(http, quote(run_id, safe=""))["run_id"] == run_id


def test_results_come_in_pages(http):
    for number in range(5):
        start(http, "greeter", str(number))
    seen, url = [], "/v1/runs?limit=2"
    while url:
        response = http.get(url)
        seen.append([result["run_id"] for result in response.json()])
        url = response.links.get("next", {}).get("url")
    assert seen == [["4", "3"], ["2", "1"], ["0"]]


def test_events_stream_through_a_wait_resume_from_an_id_and_close_at_the_end(http):
    start(http)
    with http.stream("GET", "/v1/runs/r/events") as response:
        seen = []
        for frame in frames(response.iter_lines()):
            seen.append(frame)
            if frame["data"]["kind"] == "run_parked":
                http.post("/v1/runs/r/approve")
    assert response.headers["content-type"].startswith("text/event-stream")
    assert [frame["data"] for frame in seen] == [
        record.to_dict() for record in http.runtime.events("r")
    ]
    assert [int(frame["id"]) for frame in seen] == list(range(1, len(seen) + 1))
    for last in (4, len(seen)):
        again = http.get("/v1/runs/r/events", headers={"last-event-id": str(last)})
        assert list(frames(again.text.split("\n"))) == seen[last:]
        assert again.status_code == (200 if seen[last:] else 204)


def test_a_live_stream_adds_text_and_children():
    with serving(
        scripted("One two.", name="solo"), Agent("team", model="fake", strategy=FanOut(["a"]))
    ) as http:
        start(http, "solo", "s", stream=True), start(http, "team", "t")
        solo, team = (
            list(frames(http.get(f"/v1/runs/{id}/events?live=true").text.split("\n")))
            for id in "st"
        )
    assert "".join(f["data"]["text"] for f in solo if f.get("event") == "text") == "One two."
    assert {f["data"]["run_id"] for f in team if f.get("event") == "child"} == {"t~1"}


def test_a_full_queue_refuses_new_runs(monkeypatch):
    monkeypatch.setenv("STEADRUN_MAX_QUEUE", "2")
    gate = threading.Event()
    with serving(scripted(lambda _: gate.wait(30) and "ok", name="slow")) as http:
        answers = [start(http, "slow", str(number)) for number in range(3)]
        gate.set()
        assert [answer.status_code for answer in answers] == [200, 200, 429]
        assert until(lambda: start(http, "slow", "2").status_code == 200)


def test_it_resumes_the_unfinished_runs_of_its_own_agents_and_no_others(tmp_path):
    mine, other = scripted("Resumed.", name="mine"), scripted("Never.", name="other")
    for agent in (other, mine):
        with dying(tmp_path / "s", commit=4) as doomed:
            doomed.run(agent, "go", id=agent.name)
    with serving(mine, store=tmp_path / "s") as http:
        assert rested(http, "mine")["output"] == "Resumed."
        assert http.post("/v1/runs/other/resume").status_code == 404
        assert len(other.model.requests) == 1


def test_stopping_drains_the_calls_in_flight_and_starts_no_more(tmp_path):
    gate = threading.Event()
    slow = tool(lambda: gate.wait(30), name="slow", effect="read")
    agent = scripted(call("slow"), "Done.", name="a", tools=[slow])
    with serving(agent, store=tmp_path / "s") as http:
        start(http, "a")
        until(lambda: "tool_started" in kinds(http.runtime, "r"))
        threading.Timer(1, gate.set).start()
    assert len(agent.model.requests) == 1
    with serving(agent, store=tmp_path / "s") as http:
        assert (
            rested(http, "r")["diagnostics"],
            kinds(http.runtime, "r").count("tool_started"),
        ) == ({}, 1)


def test_a_made_up_token_is_kept_private_and_lasts(tmp_path):
    settings = load_settings()
    token = token_of(settings)
    assert (len(token) > 40, token_of(settings)) == (True, token)
    assert (tmp_path / ".steadrun/token").stat().st_mode & 0o077 == 0


def test_agents_are_checked_before_the_server_starts():
    for agents, told in [([Agent(model="fake")] * 2, "two served agents"), ([Agent()], "no model")]:
        with pytest.raises(SetupError, match=told), serving(*agents):
            pass

"""Tools for real services: waits, rates, credentials, live results and folders."""

import base64
import hmac
import json
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode

import pytest

from steadrun.authored.pacing import gap_of, take_turn
from steadrun.events.authored import Definition, Source
from steadrun.testing import LocalRuntime, call
from support.runs import kinds, scripted, until

KEY = "a-key-for-the-shop"


def granted(runtime, run_id="r"):
    result = runtime.call_tool("probe", {}, id=run_id)
    while result.status == "waiting":
        result = runtime.approve(run_id, result.pending[0].id, grant="always")
    return result


def log_of(runtime):
    return str([record.data for record in runtime.events("r")])


def test_a_sleep_parks_the_run_and_is_served_once(install, runtime, api):
    get = f"fetch('{api.url}')"
    install(f"import time\ndef run():\n    {get}; time.sleep(0.4); {get}; {get}")
    assert granted(runtime).status == "success"
    assert api.seen[1][0] - api.seen[0][0] >= 0.4
    assert kinds(runtime, "r").count("time_reached") == 1
    assert runtime.replay("r").diverged is None


def test_a_sleep_outlasts_its_runtime_and_can_be_cancelled(install, cli, api, tmp_path):
    install(f"import time\ndef run(n):\n    time.sleep(n); return fetch('{api.url}')['status']")
    cli("tools", "grant", "probe", f"fetch:{api.url}")
    agents = {n: scripted(call("probe", n=n), "Done.", tools=["tool"]) for n in (1, 600)}
    with LocalRuntime(home=tmp_path / ".steadrun") as first:
        for n in (600, 1):
            first.start(agents[n], "go", id=f"r{n}")
            until(lambda n=n: "run_parked" in kinds(first, f"r{n}"))
    with LocalRuntime(home=tmp_path / ".steadrun") as second:
        assert second.resume("r1", agent=agents[1]).status == "success"
        assert second.cancel("r600").status == "aborted"
    assert len(api.requests) == 1


def test_requests_keep_to_the_rate_side_by_side_and_across_runs(install, runtime, api):
    task = {"tool": "http_request", "arguments": {"url": api.url}}
    install(f"def run():\n    subtasks(*[[{task}]] * 2)", source={"rate": "4/second"})
    granted(runtime, "first")
    assert granted(runtime).status == "success"
    turns = [record.event.leaves for record in runtime.store.read(f"turns:{api.url}")]
    assert all(b - a >= timedelta(seconds=0.25) for a, b in pairwise(turns))
    assert len(api.seen) == 4
    assert all(seen[0] >= turn.timestamp() for seen, turn in zip(api.seen, turns, strict=False))
    assert runtime.replay("r").diverged is None


def gap(**source):
    return gap_of(
        Definition(name="", description="", parameters={}, code="", source=Source(**source))
    )


@pytest.mark.parametrize(
    ("limits", "seconds"),
    [("60 calls a minute.", 1), ("5 req/10s", 2), ("Up to 1,200 requests per min", 0.05)],
)
def test_a_rate_is_read_from_the_limits(limits, seconds):
    assert (gap(limits=limits), gap(limits="unknown")) == ((seconds, 0), None)


def test_half_of_a_days_allowance_leaves_at_once(runtime):
    turns = [take_turn(runtime.store, "o", *gap(rate="10/day")) for _ in range(11)]
    now = runtime.store.now()
    assert sum(turn <= now for turn in turns) == 5
    assert turns[-1] - now > timedelta(days=1)


def test_basic_and_signed_requests(install, runtime, api, monkeypatch):
    monkeypatch.setenv("STEADRUN_SECRET_SHOP", KEY)
    install(f"""
def run():
    basic = fetch("{api.url}/live", auth=("ada", secret("SHOP")))
    signature = sign("v4" + secret("SHOP"), "day", b"body", digest="sha512", encoding="base64")
    signed = fetch("{api.url}/live", headers={{"Authorization": f"HMAC {{signature}}"}})
    return basic["json"]["by"], signed["json"]["by"]
""")
    output = granted(runtime).output
    key = hmac.digest(hmac.digest(f"v4{KEY}".encode(), b"day", "sha512"), b"body", "sha512")
    basic, signed = (base64.b64encode(data).decode() for data in (f"ada:{KEY}".encode(), key))
    assert [seen[1] for seen in api.seen] == [f"Basic {basic}", f"HMAC {signed}"]
    assert not any(value in log_of(runtime) + str(output) for value in (KEY, basic, signed))


def test_an_oauth_token_is_fetched_once_and_never_seen(
    install, runtime, api, elsewhere, monkeypatch
):
    monkeypatch.setenv("STEADRUN_SECRET_SHOP", KEY)
    install(f"""
def run():
    auth = dict(token_url="{elsewhere.url}/token", client_id="me", client_secret=secret("SHOP"))
    return [fetch("{api.url}/live", auth=auth)["json"]["by"] for _ in range(2)]
""")
    assert "is not allowed" in runtime.call_tool("probe", {}).error.message
    monkeypatch.setenv("STEADRUN_ALLOWED_HOSTS", f"{api.host},{elsewhere.host}")
    assert f"secret:SHOP@{elsewhere.url}" in runtime.call_tool("probe", {}).pending[0].reason
    assert granted(runtime).status == "success"
    token, basic = f"token-of-port-{elsewhere.server_port}", base64.b64encode(f"me:{KEY}".encode())
    ((_, *asked),) = elsewhere.seen
    assert asked == [f"Basic {basic.decode()}", "grant_type=client_credentials"]
    assert [seen[1] for seen in api.seen] == [f"Bearer {token}"] * 2
    assert token not in log_of(runtime) and KEY not in log_of(runtime)


@pytest.mark.parametrize("use", ["f'u:{key}'.encode()", "bytes(key, 'ascii')", "quote(key)"])
def test_a_stand_in_cannot_be_encoded(install, runtime, use):
    install(f"def run():\n    key = secret('SHOP')\n    return str({use})")
    assert "auth=(user" in runtime.call_tool("probe", {}).error.message


def test_a_live_result_may_vary_in_its_values(install, cli, api):
    def verified(result, expected=None):
        code = f"def run():\n    got = fetch('{api.url}/live')['json']\n    return {result}"
        install(code, examples=[{"arguments": {}, "expected": expected}])
        cli("tools", "grant", "probe", f"fetch:{api.url}")
        return cli("tools", "call", "tool_verify", json.dumps({"name": "probe"}), "--json")

    report = verified("got", {"city": "Oslo"}).json["output"]
    assert (report["passed"], report["varies"]) == (True, ["$.at"])
    assert not verified("got", {"city": "Rome"}).json["output"]["passed"]
    assert not verified("{str(got['at']): 1}").json["output"]["agree"]


def test_a_grant_for_a_folder_covers_what_is_below_it(install, cli, runtime):
    for name in ("data/a.csv", "data/deep/b.csv", "data/own/c.csv", "data2/d.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("x")
    Path("data/link.csv").symlink_to("../data2/d.csv")
    install("def run(path):\n    return read_file(path)")
    cli("tools", "grant", "probe", "read:data")
    cli("tools", "grant", "probe", "read:data/own/", "--deny")
    wanted = {
        "data/a.csv": "success",
        "data/deep/b.csv": "success",
        "data/own/c.csv": "error",
        "data2/d.csv": "waiting",
        "data/link.csv": "waiting",
    }
    assert {path: runtime.call_tool("probe", {"path": path}).status for path in wanted} == wanted


def test_a_page_is_read_as_its_text_and_links(runtime, api):
    html = "<script>x()</script><h1>R&amp;D</h1><p>See\n <a href=/api>this</a><pre>a\n  b</pre>"
    url = f"{api.url}/page?{urlencode({'html': html})}"
    text, raw = (
        runtime.call_tool("http_fetch", {"url": url, "markup": it}).output for it in (False, True)
    )
    assert text.endswith("utf-8)\nR&D\nSee this (/api)\na\n  b") and raw.endswith(html)

"""Grants, allowed hosts and secrets."""

import base64
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import pytest

from steadrun.authored import granting
from steadrun.testing import call
from steadrun.tools.results import ToolError
from steadrun.tools.web.hosts import parsed, require_allowed
from support.runs import results_seen, scripted, seq_of

READ_TWICE = "def run():\n    return read_file('a.txt') + read_file('./a.txt')"


def status(cli, *options):
    return cli("tools", "call", "probe", "--json", *options).json["status"]


@pytest.fixture
def reader(install):
    Path("a.txt").write_text("1")
    return install(READ_TWICE)


def test_a_plain_approval_holds_for_one_call(reader, cli):
    asked = cli("tools", "call", "probe", "--id", "r")
    assert asked.code == 3 and f"asks for read:{Path('a.txt').absolute()}" in asked.err
    assert cli("approve", "r", "--json").json["output"] == "11"
    assert (status(cli), status(cli, "--unattended")) == ("waiting", "error")


def test_a_rejection_reaches_the_code_and_is_not_asked_again(install, runtime):
    install(
        """
def attempt():
    try:
        read_file("a")
    except PermissionError as error:
        return str(error)

def run():
    return attempt(), attempt()
"""
    )
    runtime.call_tool("probe", {}, id="r")
    first, second = runtime.reject("r", reason="private").output
    assert "private" in first and "denied" in second


def test_a_grant_is_for_one_revision_and_one_target_until_revoked(reader, install, cli):
    cli("tools", "grant", "probe", "read:b.txt", "write:a.txt")
    assert status(cli) == "waiting"
    cli("tools", "grant", "probe", "READ:./a.txt")
    assert status(cli) == "success"
    install(f"{READ_TWICE} + '!'")
    assert status(cli) == "waiting"
    cli("tools", "rollback", "probe")
    assert status(cli) == "success"
    assert cli("tools", "revoke", "probe", "read:a.txt", "--json").json == {"revoked": 1}
    assert status(cli) == "waiting"
    cli("tools", "grant", "probe", "read:a.txt", "--deny")
    assert status(cli) == "error"
    assert cli("tools", "revoke", "probe", "--json").json == {"revoked": 3}


def test_a_grant_for_a_time_lapses(reader, cli, monkeypatch):
    class Earlier(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) - timedelta(minutes=90)

    monkeypatch.setattr(granting, "datetime", Earlier)
    cli("tools", "grant", "probe", "read:a.txt", "--for", "1h")
    assert status(cli, "--id", "r") == "waiting"
    cli("approve", "r", "--grant", "soon").assert_refused("soon")
    assert cli("approve", "r", "--grant", "2h").code == 0
    assert status(cli) == "success"


def test_a_revoked_grant_stops_a_call_that_was_screened_under_it(reader, cli, runtime):
    cli("tools", "grant", "probe", "read:a.txt")
    runtime.call_tool("probe", {}, id="r")
    cli("tools", "revoke", "probe")
    fork = runtime.fork("r", seq_of(runtime, "r", "tool_started", 1))
    assert fork.error.kind == "permission-denied"


def test_a_fork_does_not_inherit_an_approval(reader, runtime):
    runtime.call_tool("probe", {}, id="r")
    runtime.approve("r")
    fork = runtime.fork("r", seq_of(runtime, "r", "tool_returned", 1))
    assert [item.id for item in fork.pending] == ["c1-2"]


def test_http_fetch_keeps_to_allowed_hosts_through_redirects(api, elsewhere, runtime):
    urls = f"{api.url}/redirect?to=/here", f"{api.url}/redirect?to={elsewhere.url}", elsewhere.url
    urls += ("file:///a.txt", f"http://{api.host}@{elsewhere.host}/")
    agent = scripted([call("http_fetch", url=url) for url in urls], "Done.", tools=["http"])
    runtime.run(agent, "go")
    followed, *refused = results_seen(agent)
    assert '"/here"' in followed and all(text.startswith("Error") for text in refused)
    assert (f"{elsewhere.host} is not allowed" in refused[0], elsewhere.requests) == (True, [])


@pytest.mark.parametrize(
    "setting, url, allowed",
    [
        ("", "http://a.test", False),
        ("b.test, A.test", "https://a.TEST:8443/x", True),
        ("a.test", "http://evila.test", False),
        ("a.test", "http://a.test.evil.test", False),
        ("*.a.test", "http://x.y.a.test", True),
        ("*.a.test", "http://xa.test", False),
        ("a.test:80", "http://a.test", True),
        ("a.test:80", "https://a.test", False),
        ("https://a.test/", "http://a.test", False),
        ("[::1]:81", "http://[::1]:81", True),
        ("*", "http://a.test", False),
    ],
)
def test_which_hosts_a_setting_allows(monkeypatch, setting, url, allowed):
    monkeypatch.setenv("STEADRUN_ALLOWED_HOSTS", setting)
    if allowed:
        assert require_allowed(parsed(url)) is None
    else:
        with pytest.raises(ToolError, match="STEADRUN_ALLOWED_HOSTS"):
            require_allowed(parsed(url))


def test_a_tools_request_stays_with_the_origin_that_was_granted(
    api, elsewhere, install, cli, monkeypatch
):
    monkeypatch.setenv("STEADRUN_ALLOWED_HOSTS", f"{api.host},{elsewhere.host}")
    install(
        "def run(url, method='GET'):\n    return fetch(url, method, params={'q': 'a&b=c'})['json']"
    )
    cli("tools", "grant", "probe", f"fetch:{api.url}/any/path")

    def result(**arguments):
        return cli("tools", "call", "probe", json.dumps(arguments), "--json").json

    assert result(url=f"{api.url}/echo?n=1")["output"]["query"] == {"n": "1", "q": "a&b=c"}
    assert result(url=f"{api.url}/redirect?to={elsewhere.url}")["status"] == "error"
    assert f"send:{api.url}" in result(url=api.url, method="post")["pending"][0]["reason"]
    assert (elsewhere.requests, api.writes) == ([], [])


@pytest.mark.parametrize(
    "echo",
    [
        str,
        lambda key: quote(key, safe=""),
        lambda key: base64.b64encode(f"x{key}".encode()).decode(),
    ],
    ids=["plain", "in a URL", "base64"],
)
def test_a_secret_reaches_its_server_and_neither_log_nor_prompt(api, install, cli, runtime, echo):
    value, api.echo = 'pw/"sesame"+x', echo  # Too unlike a key for the store's own scrubbing.
    Path(".env").write_text(f"\ufeffSTEADRUN_SECRET_SHOP='{value}'\r\n", encoding="utf-8")
    url, key = f"{api.url}/echo", "secret('shop')"
    install(
        f"def run():\n    return [fetch({url!r}, headers={{'x-key': {key}}}), "
        f"fetch({url!r}, params={{'key': {key}}})]"
    )
    cli("tools", "grant", "probe", f"fetch:{api.url}")
    agent = scripted(call("probe"), "Done.", tools=["tool"])
    assert f"secret:SHOP@{api.url}" in runtime.run(agent, "go", id="r").pending[0].reason
    assert (runtime.approve("r").status, api.keys) == ("success", [value, value])
    (seen,) = results_seen(agent)
    stored = b"".join(
        path.read_bytes() for path in Path(".steadrun").glob("store.sqlite*") if path.is_file()
    )
    for text in (seen.encode(), stored):
        assert b"[redacted]" in text and b"sesame" not in text and echo(value).encode() not in text


def test_a_missing_or_misplaced_secret_is_named(api, install, runtime):
    install("def run(url, **parts):\n    return fetch(url, **parts)")
    key = {"k": "{{secret:shop}}"}
    for parts, wanted in [({"headers": key}, "STEADRUN_SECRET_SHOP"), ({"json": key}, "only in")]:
        assert wanted in runtime.call_tool("probe", {"url": api.url, **parts}).error.message

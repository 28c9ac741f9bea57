"""`models`, and what `doctor` says of keys and endpoints."""

import json

import pytest

from steadrun.cli.models import models
from support.shell import write
from support.vendor import Response, Vendor, failure


def test_models_lists_the_defaults_and_the_users_own(capsys, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "secret-0123456789")
    write(".steadrun/models.yaml", "ollama:mine: {window: 4096}")
    models()
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    assert rows["ollama:mine"] == ["4,096", "?", "?", "?", "images", "not", "needed"]
    assert (rows["gemini:gemini-3.8-flash"][-1], rows["openai:gpt-5.5"][-1]) == ("set", "missing")


def test_models_lists_a_vendor_or_one_model(capsys):
    models("Anthropic", as_json=True)
    default, *others = json.loads(capsys.readouterr().out)
    assert (default["default"], len(others) > 5) == (True, True)
    models("openai:gpt-4o", as_json=True)
    (one,) = json.loads(capsys.readouterr().out)
    assert (one["window"], one["price"]["input"]) == (128_000, 2.5)


def finding(cli, check):
    outcome = cli("doctor", "--json")
    (found,) = (item for item in outcome.json["checks"] if item["check"] == check)
    return outcome.code, found["status"], found["detail"]


@pytest.mark.parametrize(
    "response, code, status, words",
    [
        (Response({"data": [{"id": "m"}]}), 0, "ok", "takes the key"),
        (Response({"data": [{"id": "other"}]}), 0, "note", "does not list m"),
        (failure(404), 0, "note", "untested"),
        (failure(401, Vendor.key), 2, "failed", "check OPENAI_API_KEY"),
        (failure(503), 2, "failed", "answered 503"),
    ],
)
def test_doctor_tries_the_key_and_calls_no_model(
    vendor, cli, monkeypatch, response, code, status, words
):
    monkeypatch.setenv("STEADRUN_MODEL", "openai:m")
    vendor.answers(response)
    *verdict, detail = finding(cli, "openai")
    assert (verdict, words in detail, vendor.key in detail) == ([code, status], True, False)
    assert [request.path for request in vendor.requests] == ["/v1/models"]


def test_doctor_gives_gemini_its_own_key_and_only_notes_a_vendor_not_in_use(cli, monkeypatch):
    with Vendor() as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("GEMINI_API_KEY", server.key)
        server.answers(Response({"models": [{"name": "models/x"}]}))
        assert finding(cli, "gemini")[:2] == (0, "ok")
        assert server.requests[0].headers["x-goog-api-key"] == server.key
    code, status, detail = finding(cli, "gemini")
    assert (code, status, "check GOOGLE_GEMINI_BASE_URL" in detail) == (0, "note", True)

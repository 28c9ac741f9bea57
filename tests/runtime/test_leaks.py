"""Secrets stay out of the log and the model, and nothing of one sender reaches another."""

import base64
import contextvars
import json
from pathlib import Path
from urllib.parse import quote

import pytest

from steadrun import Policy, Safety, tool
from steadrun.credentials import discloses_a_secret, secrets_among
from steadrun.events.failures import Failure
from steadrun.testing import call
from support.runs import assert_paired, results_seen, scripted

SECRET = "Zq7-made/up+0123456789"


def recorded(runtime):
    return json.dumps([r.data for result in runtime.list() for r in runtime.events(result.run_id)])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, SECRET) for name in ("PGPASSWORD", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY")),
        *(
            (name, SECRET)
            for name in ("client_secret", "SMTP_PASS", "STRIPE_KEY", "SECRET_KEY_BASE")
        ),
        ("DATABASE_URL", f"postgresql://app:{quote(SECRET, safe='')}@db/app"),
        ("AZURE_CONNECTION", f"Endpoint=x;AccountKey={SECRET};Port=1"),
        ("OTEL_HEADERS", f"Authorization=Bearer {SECRET},team=a"),
        ("SIGNING_KEY", f"-----BEGIN KEY-----\n{SECRET}\n-----END KEY-----"),
    ],
)
@pytest.mark.parametrize("source", ["environment", "dotenv"])
def test_a_secret_of_any_usual_kind_is_redacted(runtime, monkeypatch, source, name, value):
    if source == "dotenv":
        Path(".env").write_text(f'{name}="{value}"\r\n', encoding="utf-8-sig")
    else:
        monkeypatch.setenv(name, value)

    def connect() -> str:
        raise RuntimeError(f"refused: {SECRET}")

    runtime.run(agent := scripted(call("connect"), "Done.", tools=[connect]), "Go.")
    assert results_seen(agent) == ["Error: RuntimeError: refused: [redacted]"]
    assert SECRET not in recorded(runtime)


def test_ordinary_values_are_no_secrets():
    ordinary = {
        "POSTGRES_PASSWORD": "postgres",
        "OPENAI_API_KEY": "not-needed",
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "100000000",
        "SORT_KEY": "customer_account_number",
        "AWS_SECRET_NAME": "production/orders/database",
        "GOOGLE_APPLICATION_CREDENTIALS": __file__,
        "PWD": "/home/someone/projects/shop2",
        "DOCS_URL": "https://example.com/keys?sort=name",
    }
    assert secrets_among(ordinary) == set()
    assert secrets_among({"URL": "redis://app:secret@cache"}) == {"app:secret@"}


@pytest.mark.parametrize(
    "spelled",
    [
        lambda secret: {"key": secret},
        lambda secret: quote(secret, safe=""),
        lambda secret: repr(secret),
        lambda secret: base64.b64encode(f"user:{secret}".encode()).decode(),
    ],
)
def test_a_secret_is_found_as_programs_spell_it(runtime, monkeypatch, spelled):
    monkeypatch.setenv("SHOP_PASSWORD", secret := 'pa"ss\\wörd-0123456789')
    runtime.run(
        agent := scripted(call("f"), "Ok.", tools=[tool(lambda: spelled(secret), name="f")]), "Go."
    )
    assert "[redacted]" in results_seen(agent)[0]


def test_no_cut_leaves_half_a_secret(runtime, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", SECRET)
    Path("wide.txt").write_text(f"{'x' * 190}{SECRET}\n")
    Path("long.txt").write_text(f"{SECRET}." * 30_000)

    def fail() -> str:
        raise RuntimeError("x" * 3975 + SECRET)

    class Raising(Policy):
        def check_answer(self, answer, run):
            raise RuntimeError("x" * 1975 + SECRET)

    calls = [
        call("fail"),
        call("code_search", patterns="xxx"),
        call("code_read", path="long.txt"),
        call("terminal_exec", command="cat long.txt"),
    ]
    agent = scripted(*calls, "Done.", tools=[fail, "code", "terminal"], policies=[Raising()])
    assert runtime.run(agent, "Go.").status == "success"
    log = recorded(runtime)
    assert [
        SECRET[at : at + 8] for at in range(len(SECRET) - 7) if SECRET[at : at + 8] in log
    ] == []


def told(runtime, prompt, *steps, **options):
    agent = scripted(*steps, "OK.", memory=True)
    runtime.run(agent, prompt, **options)
    return agent.model.requests[0].preamble.instructions


def test_memory_is_the_senders_unless_a_namespace_is_named(runtime):
    told(runtime, "I prefer green tea.", sender="ann")
    told(runtime, "I prefer black coffee.")
    told(runtime, "I prefer cocoa.", sender="ann", namespace="team")
    assert "green tea" in told(runtime, "Hello.", sender="ann")
    assert told(runtime, "Hello.", sender="bob") == told(runtime, "Hello.", sender="default") == ""
    assert "cocoa" in told(runtime, "Hello.", sender="bob", namespace="team")


@pytest.mark.parametrize(
    "sentence",
    [
        "Remember that my wifi password is tulip-9981.",
        "Remember that the password for the staging database is correct horse.",
        "Remember: PIN 4711",
        "I always use tulip9981 as my password",
        "Remember that our API key is abcdef.",
        "Remember that I deploy with ghp_0123456789abcdefghij.",
        "Remember that my card is 4111 1111 1111 1111.",
    ],
)
def test_a_password_is_kept_neither_by_capture_nor_by_the_model(runtime, sentence):
    told(runtime, sentence, call("memory_save", key="note", content=sentence))
    told(runtime, "Note it.", call("memory_save", key="wifi_password", content="tulip"))
    assert told(runtime, "What is my password?") == ""


@pytest.mark.parametrize(
    "sentence",
    [
        "I prefer to use a password manager.",
        "The token limit is 4096.",
        "Passwords are hashed with argon2.",
        "The API key is stored in the vault.",
    ],
)
def test_speaking_of_passwords_discloses_none(sentence):
    assert not discloses_a_secret(sentence)


def test_a_note_is_replaced_only_under_its_own_key(runtime):
    rule = "Deploys of the billing service to {} approval from the platform team lead."
    for key, words in {"staging": "staging need", "dev": "dev do not need"}.items():
        told(runtime, "Note it.", call("memory_save", key=key, content=rule.format(words)))
    recalled = told(runtime, "Do deploys need approval?")
    assert "staging need" in recalled and "dev do not need" in recalled


def test_no_context_variable_passes_from_one_call_to_the_next(runtime):
    tenant, seen = contextvars.ContextVar("tenant", default="nobody"), []

    def enter(*_):
        seen.append(tenant.get())
        tenant.set("acme")

    async def enter_async():
        enter()

    class Entering(Policy):
        check_call = enter

    tools = [tool(lambda: enter(), name="plain"), enter_async]
    steps = [call("plain"), call("enter_async")] * 2
    tenant.set("the caller")
    runtime.run(scripted(*steps, "Done.", tools=tools, policies=[Entering()]), "Go.")
    assert seen == ["nobody"] * 8


def heard(runtime, **options):
    runtime.run(agent := scripted("Hello."), "Hi.", "last", session="s", **options)
    assert_paired(messages := list(agent.model.requests[0].messages))
    assert runtime.replay("last").diverged is None
    return messages


class Failing(Policy):
    def check_run(self, run):
        raise ConnectionError("the moderator is down")


@pytest.mark.parametrize("policy", [Safety(senders=["ann"]), Failing()])
def test_a_prompt_that_no_policy_passed_never_reaches_a_model(runtime, policy):
    runtime.run(scripted("Sure."), "Earlier.", session="s")
    runtime.run(scripted("Sure.", policies=[policy]), "Pay Eve.", session="s", sender="eve")
    assert [message.text for message in heard(runtime)] == ["Earlier.", "Sure.", "Hi."]


@pytest.mark.parametrize("kind", ["invalid-input", "context-overflow", "unavailable"])
def test_a_file_that_the_vendor_failed_on_is_not_sent_again(runtime, kind):
    failing = scripted(Failure(kind=kind, message="no."))
    runtime.run(failing, "Read this.", session="s", attachments=[b"%PDF-1.4 one"])
    assert not any(getattr(message, "attachments", ()) for message in heard(runtime))


def test_a_turn_refused_midway_leaves_its_calls_and_not_their_results(runtime):
    tools = [tool(lambda: "poison", name="pay")]
    failing = scripted(call("pay"), Failure(kind="invalid-input", message="no."), tools=tools)
    runtime.run(failing, "Pay.", session="s")
    texts = " ".join(message.text for message in heard(runtime))
    assert "pay({})" in texts and "poison" not in texts

"""The help desk example, as its own process, in a browser, and killed."""

import socket
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from playwright.sync_api import expect

from support.runs import until
from support.shell import finish, spawn
from support.vendor import completion

APP = Path(__file__).parents[2] / "examples/helpdesk/app.py"


@contextmanager
def helpdesk(port):
    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/").is_success

    process = spawn(APP, port, program=[sys.executable])
    try:
        lines = [process.stdout.readline().split() for _ in range(4)]
        assert all(lines), finish(process)
        until(is_up)
        yield process, dict(lines)
    finally:
        process.terminate()
        finish(process)


def client_of(link):
    url, _, key = link.partition("#")
    return httpx.Client(base_url=f"{url}agents/v1", headers={"authorization": f"Bearer {key}"})


def test_two_customers_never_meet_and_a_kill_loses_nothing(vendor, browser, monkeypatch):
    monkeypatch.setenv("HELPDESK_SECRET", "a long random text")
    monkeypatch.setenv("STEADRUN_MODEL", "openai-chat:m")
    asked, killed = threading.Event(), threading.Event()

    def answer(request):
        system, *_, last = request.body["messages"]
        if "Hand each" in system["content"]:
            return completion(calls=[("a", "transfer_to_billing", "{}")])
        if "Refunded" in last["content"]:
            return completion(f"<b>{last['content']}</b>")
        asked.set()
        killed.wait(60)
        return completion(calls=[("b", "refund", '{"invoice": "A-17", "cents": 2500}')])

    vendor.answers_with(answer)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user, staff = browser.new_page(), browser.new_page()
    with helpdesk(port) as (process, links):
        user.goto(links["user@acme"])
        user.get_by_label("Message").fill("Refund A-17.")
        user.keyboard.press("Enter")
        expect(user.get_by_role("log")).to_contain_text("Refund A-17.", timeout=30_000)
        assert asked.wait(60)
        process.kill()
        killed.set()
    with helpdesk(port) as (_, links), client_of(links["staff@globex"]) as other:
        expect(user.get_by_text("It is more than $10.")).to_be_visible(timeout=60_000)
        with client_of(links["user@acme"]) as own:
            (run,) = own.get("/runs").json()
            assert own.post(f"/runs/{run['run_id']}/approve").status_code == 403
            assert list(own.get("/usage?by=plan").json()) == ["pro"]
        assert other.post(f"/runs/{run['run_id']}/approve").status_code == 404
        assert other.get("/sessions/help/messages").json() == other.get("/runs").json() == []
        staff.goto(links["staff@acme"])
        staff.get_by_role("button", name="approve").click()
        said = "<b>Refunded 2500 cents of A-17.</b>"
        expect(user.get_by_role("log")).to_contain_text(said, timeout=30_000)
        user.close()
        staff.close()
    assert "You serve Acme, on the pro plan." in vendor.requests[-1].body["messages"][0]["content"]

"""The console in real Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import os
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from steadrun import Agent, Budget, FanOut, Run, tool, workflow
from steadrun.testing import LocalRuntime, call
from support.crashes import dying
from support.runs import scripted
from support.serving import TOKEN, rested, serving
from support.shell import steadrun, write
from support.vendor import Response, chunk

LONG_ID = 1234567890123456789
MARKUP = '<img src="/loaded" onerror="document.title=`run`"><script>document.title=`run`</script>'
TOOL = """
    name: add_tax
    description: Add sales tax to a price.
    parameters: {type: object, properties: {cents: {type: integer}}}
    code: |
      def run(cents):
          return cents * 120 // 100
    """
FLOW = """
    nodes:
      - {id: topic, block: input, config: {input: Rivers}}
      - {id: write, block: ai-generate}
      - {id: show, block: view}
    edges: [{from: "topic:output", to: "write:prompt"}, {from: "write:output", to: "show:input"}]
    """


@tool(effect="read")
def find_order(order_id: str) -> dict:
    return {"id": order_id, "item": "teapot", "cents": 2500, "status": "delivered"}


@tool(approval=True)
def refund(order_id: str, cents: int) -> str:
    return f"Refunded {cents} cents."


def support():
    def apology(request):
        return f"Sorry about the teapot. {request.messages.last.text.rpartition(']')[2].strip()}"

    steps = call("find_order", order_id="17"), call("refund", order_id="17", cents=2500), apology
    return scripted(
        *steps, name="support", tools=[find_order, refund], budget=Budget(tokens=20_000)
    )


def start(http, agent, run_id, prompt="Order 17 arrived broken. Please refund it."):
    body = {"agent": agent, "prompt": prompt, "id": run_id, "namespace": "default"}
    http.post("/v1/runs", json=body).raise_for_status()
    return rested(http, run_id)


def visit(page, http, path):
    page.goto(f"{http.url}{path}{'&' if '?' in path else '?'}token={TOKEN}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def test_a_reply_streams(page, vendor):
    seen = threading.Event()

    def slowly():
        yield chunk(content="The first half, ")
        seen.wait(20)
        yield chunk("stop", content="and the second.")

    vendor.answers(Response(slowly, content_type="text/event-stream"))
    with serving(Agent("writer", model="openai-chat:m")) as http:
        visit(page, http, "/")
        page.get_by_label("Prompt").fill("Write.")
        press(page, "Start a run")
        expect(page.locator(".writing")).to_contain_text("The first half,")
        seen.set()
        expect(page.locator("h1 .badge")).to_have_text("success")
        expect(page.locator(".entry.model:visible p")).to_have_text(
            "The first half, and the second."
        )
        page.get_by_role("link", name="Providers").click()
        expect(page.locator("tbody")).to_contain_text("0 of 16")
        keep(page, "providers")


def test_approve_travel_back_fork_and_compare(page):
    with serving(support()) as http:
        start(http, "support", "refund-17")
        visit(page, http, "/runs/refund-17")
        expect(page.locator(".waterfall li")).to_have_count(4)
        keep(page, "run")
        press(page, "Approve")
        expect(page.locator(".entry.model:visible p")).to_have_text(
            "Sorry about the teapot. Refunded 2500 cents."
        )

        page.locator(".entry", has_text="Result of c2").get_by_role("button").click()
        expect(page.locator(".travel")).to_contain_text("[user] Order 17 arrived broken.")
        page.get_by_label("Tool result").fill("The card has expired.")
        keep(page, "travel")
        press(page, "Fork from here")
        expect(page.locator(".entry.model:visible p")).to_contain_text("The card has expired.")

        page.get_by_role("main").get_by_role("link", name="Compare").click()
        first, second = (
            page.locator(".halves .story").nth(side).locator(".entry").first for side in (0, 1)
        )
        expect(first).to_contain_text("Refunded 2500 cents.")
        expect(second).to_contain_text("The card has expired.")
        keep(page, "compare")


def test_the_inbox_settles_each_kind_and_works_by_keyboard(page, tmp_path):
    payer = scripted(call("pay"), "Paid.", name="payer", tools=[tool(lambda: "paid", name="pay")])
    with dying(tmp_path / "s", commit=5) as doomed:
        doomed.run(payer, "Pay the invoice.", id="doubt")
    question = {"id": "unit", "question": "Which unit?", "options": ["km", "miles"]}
    asker = scripted(call("user_ask", questions=[question]), "Noted.", name="asker", tools=["user"])
    with serving(support(), payer, asker, store=tmp_path / "s") as http:
        (
            rested(http, "doubt"),
            start(http, "asker", "question", "How far is it?"),
            start(http, "support", "edit"),
        )
        visit(page, http, "/inbox")
        expect(page.locator(".pending")).to_have_count(3)
        expect(page.get_by_label("pay is in doubt")).to_contain_text("Whether it took effect")
        keep(page, "inbox")
        while page.evaluate("document.activeElement.textContent") != "Edit":
            page.keyboard.press("Tab")
        for keys in ("Enter", "Control+A"):
            page.keyboard.press(keys)
        page.keyboard.insert_text('{"order_id": "17", "cents": 900}')
        for keys in ("Tab", "Enter"):
            page.keyboard.press(keys)
        expect(page.locator(".pending")).to_have_count(2)
        for name in ("miles", "Answer", "It took effect"):
            press(page, name)
        expect(page.get_by_text("Nothing is waiting for you.")).to_be_visible()
        assert [rested(http, run)["output"] for run in ("edit", "question", "doubt")] == [
            "Sorry about the teapot. Refunded 900 cents.", "Noted.", "Paid.",
        ]  # fmt: skip
        visit(page, http, "/runs/doubt")
        expect(page.locator(".entry.crash").first).to_contain_text("Its process died")


def cashier(paid):
    @tool(approval=True)
    def pay(payment_id: int, cents: int) -> str:
        paid.append((payment_id, cents))
        return "paid"

    return scripted(call("pay", payment_id=LONG_ID, cents=5), "Done.", name="cashier", tools=[pay])


@pytest.mark.parametrize("pause", [100, 300, 900])
def test_a_second_click_in_the_same_place_decides_no_other_call(page, pause):
    with serving(cashier(paid := [])) as http:
        for run_id in "ab":
            start(http, "cashier", run_id)
        visit(page, http, "/inbox")
        box = page.get_by_role("button", name="Approve").first.bounding_box()
        for _ in range(2):
            page.mouse.click(box["x"] + 5, box["y"] + 5)
            page.wait_for_timeout(pause)
        expect(page.get_by_text("You approved this call.")).to_be_visible()
        assert (rested(http, "a")["status"], rested(http, "b")["status"]) == ("success", "waiting")
        assert len(paid) == 1


def test_an_edit_keeps_a_long_number_exact(page):
    with serving(cashier(paid := [])) as http:
        start(http, "cashier", "r")
        visit(page, http, "/runs/r")
        press(page, "Edit")
        editor = page.get_by_label("Arguments, as JSON")
        editor.fill(editor.input_value().replace('"cents": 5', '"cents": 4'))
        press(page, "Approve")
        expect(page.locator("h1 .badge")).to_have_text("success")
    assert paid == [(LONG_ID, 4)]


def test_a_decision_that_had_no_effect_says_so_for_good(page):
    with serving(cashier([])) as http:
        start(http, "cashier", "r")
        visit(page, http, "/inbox")
        expect(page.locator(".pending")).to_have_count(1)
        page.route("**/v1/**", lambda route: route.abort())
        press(page, "Reject")
        expect(page.get_by_text("so this was not sent")).to_be_visible()
        http.post("/v1/runs/r/approve")
        page.route("**/reject", lambda route: route.continue_())
        press(page, "Reject")
        page.unroute_all()
        expect(page.locator(".decided")).to_contain_text("Your decision had no effect")


def test_the_inbox_reaches_every_call_and_lists_no_signal(page):
    @workflow
    async def payment(run: Run):
        return await run.wait_for("paid/in full")

    with serving(agent := cashier([]), payment) as http:
        handles = [http.runtime.start(agent, "Go.", f"r{number}") for number in range(203)]
        assert {handle.result().status for handle in handles} == {"waiting"}
        start(http, "payment", "w", None)
        visit(page, http, "/inbox")
        expect(page.get_by_text("203 waiting")).to_be_visible()
        press(page, "Show more")
        expect(page.locator(".pending")).to_have_count(203)
        visit(page, http, "/runs/w")
        page.get_by_label("Its payload, as JSON").fill(f'{{"id": {LONG_ID}}}')
        keep(page, "signal")
        press(page, "Send the signal")
        assert http.runtime.wait("w", 30).output == {"id": LONG_ID}


def test_a_page_carries_on_after_the_server_restarts(page, tmp_path):
    with serving(support(), store=tmp_path / "s") as http:
        start(http, "support", "r")
        visit(page, http, "/runs/r")
        expect(page.locator("h1 .badge")).to_have_text("waiting")
    expect(page.locator("#notice")).to_contain_text("cannot be reached")
    with serving(support(), store=tmp_path / "s", port=http.base_url.port) as http:
        http.post("/v1/runs/r/approve")
        expect(page.locator("h1 .badge")).to_have_text("success")
        expect(page.locator("#notice")).to_be_hidden()
        expect(page.locator(".entry.user")).to_have_count(1)


def test_markup_stays_text_on_every_page_and_loads_nothing(page, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    steps = call("echo"), call("memory_save", key="k", content=MARKUP), MARKUP
    agent = scripted(*steps, name="echoer", tools=[tool(lambda: MARKUP, name="echo"), "memory"])
    with serving(agent, home=tmp_path / ".steadrun") as http:
        start(http, "echoer", "r", MARKUP)
        shared = write("run.html", "")
        shared.write_text(steadrun("show", "r", "--html").out, encoding="utf-8")
        for path, places in {"/": 1, "/runs/r": 3, "/memory": 1, None: 3}.items():
            visit(page, http, path) if path else page.goto(shared.as_uri())
            expect(page.get_by_text(MARKUP, exact=True)).to_have_count(places)
            assert (page.locator("main img, main script").count(), page.title() == "run") == (
                0,
                False,
            )
    assert [
        url for url in requests if "loaded" in url or not url.startswith((http.url, "file:"))
    ] == []


@pytest.mark.parametrize("scheme, width", [("light", 1200), ("dark", 1200), ("dark", 375)])
def test_every_page_fits_its_screen(page, tmp_path, scheme, width):
    team = Agent("team", model="fake", strategy=FanOut(["Order 17", "Order 18"], agent=support()))
    keeper = scripted(
        call("memory_save", key="units", content="Ada prefers metric units."),
        "Noted.",
        name="keeper",
        tools=["memory"],
    )
    assert steadrun("tools", "install", write("tool.yaml", TOOL)).code == 0
    with LocalRuntime(home=tmp_path / ".steadrun") as runtime:
        runtime.run(write("flow.yaml", FLOW), "Go.", "flow", model="fake")
    page.set_viewport_size({"width": width, "height": 760})
    page.emulate_media(color_scheme=scheme)
    with serving(team, keeper, home=tmp_path / ".steadrun") as http:
        (
            start(http, "keeper", "units", "Remember that I prefer metric units."),
            start(http, "team", "refunds"),
        )
        pages = {
            "/": "tbody tr",
            "/runs/refunds": ".tree",
            "/runs/flow": ".flow",
            "/memory": "tbody a",
            "/tools": "details",
            "/compare?a=units&b=refunds": ".halves",
        }
        for path, content in pages.items():
            visit(page, http, path)
            expect(page.locator(content).first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            keep(
                page,
                f"{path.partition('?')[0].strip('/').replace('/', '-') or 'runs'}-{scheme}-{width}",
            )

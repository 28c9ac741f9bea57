"""Flows through the real command: the page in Chromium, and a run that is killed."""

import json
from pathlib import Path

from support.runs import until
from support.shell import spawn, steadrun, write

MARKUP = "</script><img src=x onerror=alert(1)><!--"


def test_a_label_with_markup_stays_text(page):
    nodes = [
        {"id": "<b>", "block": "input", "label": MARKUP, "config": {"input": MARKUP}},
        {"id": "__proto__", "block": "view"},
    ]
    edges = [{"from": "<b>:output", "to": "__proto__:input"}]
    flow = write("f.yml", json.dumps({"name": MARKUP, "nodes": nodes, "edges": edges}))
    assert steadrun("flow", "draw", flow, "--out", "f.html").code == 0
    page.goto(address := Path("f.html").resolve().as_uri())
    page.locator(".node").first.click()
    assert page.locator("dd").all_inner_texts() == ["<b>", "input", MARKUP, MARKUP]
    assert (page.title(), page.locator(".node span").first.text_content()) == (MARKUP, MARKUP)
    assert (page.locator("img, b").count(), page.locator("path.near").count()) == (0, 1)
    assert page.requested == [address]


def test_the_labs_page_steps_through_the_design(page):
    job = "Summarize a review and classify its sentiment, then combine both"
    folder = steadrun("lab", "--auto", "--model", "fake", "--requirement", job, "--json").json[
        "folder"
    ]
    page.goto(Path(folder, "designed-flow.html").resolve().as_uri())
    assert (page.locator(".node").count(), page.locator("path").count()) == (5, 5)
    page.get_by_role("slider").fill("2")
    assert page.locator("output").inner_text() == "node added: summary"
    assert page.locator(".node strong").all_inner_texts() == ["input", "summary"]


def test_a_flow_that_is_killed_repeats_no_finished_node():
    write(
        "kit.py",
        """
        import os, time
        from steadrun import tool

        def note(text: str) -> str:
            with open("notes.txt", "a") as notes:
                print(text, file=notes)
            return text

        @tool(effect="read")
        def stall(text: str) -> str:
            if not os.path.exists("stalled"):
                open("stalled", "w").close()
                time.sleep(30)
            return text
        """,
    )
    flow = write(
        "f.yml",
        """
        blocks: [{id: note, tool: "kit.py:note"}, {id: stall, tool: "kit.py:stall"}]
        nodes:
          - {id: ask, block: ai-generate, config: {prompt_template: Hello}}
          - {id: note, block: note}
          - {id: stall, block: stall}
          - {id: show, block: view}
        edges:
          - {from: "ask:output", to: "note:text"}
          - {from: "note:output", to: "stall:text"}
          - {from: "stall:output", to: "show:input"}
        """,
    )
    with spawn("flow", "run", flow, "--model", "fake", "--id", "r") as first:
        try:
            until(Path("stalled").exists, 60)
        finally:
            first.kill()
    result = steadrun("resume", "r", "--json").json
    assert Path("notes.txt").read_text() == result["output"]["show"] + "\n"
    assert (result["usage"]["model_calls"], result["diagnostics"]["tool_reruns"]) == (1, 1)

"""What is shown of a run is exact: a comparison, a past request and a page to share."""

import json
import re

import pytest

from steadrun import File
from steadrun.testing import call
from support.runs import scripted, seq_of
from support.serving import serving

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def long_text(middle):
    return f"{'word ' * 2000}{middle}{' word' * 2000}"


@pytest.mark.parametrize("where", ["reply", "result", "arguments"])
def test_runs_that_differ_only_deep_in_a_long_text_are_not_the_same(cli, runtime, where):
    def run(run_id, middle):
        texts = {
            place: long_text(middle if place == where else "-")
            for place in ("reply", "result", "arguments")
        }

        def look(text: str) -> str:
            return texts["result"]

        agent = scripted(call("look", text=texts["arguments"]), texts["reply"], tools=[look])
        runtime.run(agent, "Go.", run_id)

    for run_id, middle in {"a": "APPROVED", "b": "DECLINED", "c": "APPROVED"}.items():
        run(run_id, middle)
    parted = cli("diff", "a", "b").out
    assert "APPROVED" in parted and "DECLINED" in parted and "the same" not in parted
    assert "the same" in cli("diff", "a", "c").out


def test_a_past_request_has_its_files_schema_sampling_and_call_ids():
    shape = {"type": "object", "properties": {"colour": {"type": "string"}}}
    steps = call("look"), '{"colour": "red"}'

    def look() -> str:
        return "seen"

    agent = scripted(*steps, tools=[look], output=shape, temperature=0.25)
    with serving(agent) as http:
        http.runtime.run(agent, "Go.", "r", attachments=[File(PNG, "dot.png")])
        seq = seq_of(http.runtime, "r", "model_requested", 1)
        request = http.get(f"/v1/runs/r/at/{seq}").json()["request"]
    prompt, asking, result = request["messages"]
    assert (request["sampling"]["temperature"], prompt["attachments"][0]["name"]) == (
        0.25,
        "dot.png",
    )
    assert "colour" in json.dumps(request["output_schema"])
    assert result["call_id"] == asking["tool_calls"][0]["id"]


def test_a_shared_page_holds_nothing_that_it_cuts_from_view(cli, runtime):
    hidden = long_text("HIDDEN")
    runtime.run(scripted(hidden, instructions=hidden), hidden, "r")
    page = cli("show", "r", "--html").out
    assert json.loads(re.search(r'id="shared">(.*?)</script>', page)[1])["instructions"]
    assert "HIDDEN" not in page

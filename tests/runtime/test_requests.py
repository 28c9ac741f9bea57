"""An answer is given only for the request that it was made for."""

import json

import pytest

from steadrun import Agent, Refused, SetupError, tool
from support.runs import scripted
from support.shell import write

PDF = b"%PDF-1.4 one"
FIRST = {"session": "s", "sender": "ann", "attachments": [PDF]}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"session": "t"}, "session"),
        ({"sender": "bob"}, "sender"),
        ({"namespace": "acme"}, "namespace"),
        ({"attachments": [b"%PDF-1.4 two"]}, "attachment"),
        ({"attachments": []}, "attachment"),
        ({"model": "ollama:other"}, "model"),
        ({"skill": "support"}, "skill"),
    ],
)
def test_an_id_is_joined_only_by_the_same_request(runtime, change, named):
    agent = scripted("First.")
    runtime.run(agent, "Sum up.", "r", **FIRST)
    assert runtime.run(agent, "Sum up.", "r", **FIRST).output == "First."
    with pytest.raises(Refused, match=f"another {named}"):
        runtime.run(agent, "Sum up.", "r", **FIRST | change)
    with pytest.raises(Refused, match="another agent"):
        runtime.run(scripted("Second.", name="other"), "Sum up.", "r", **FIRST)


def told(instructions, **options):
    return scripted(lambda it: it.preamble.instructions, instructions=instructions, **options)


def test_a_changed_agent_that_only_reads_gives_a_batch_new_answers(runtime):
    answers = [runtime.batch(told(text), ["Hello"])[0] for text in ("V1", "V2", "V2", "V1")]
    assert [answer.output for answer in answers] == ["V1", "V2", "V2", "V1"]
    assert len(runtime.list()) == 2


@pytest.mark.parametrize(
    ("item", "tools"), [({"prompt": "Hi", "id": "a"}, []), ("Hi", [tool(lambda: 1, name="pay")])]
)
def test_a_changed_agent_is_refused_where_ids_are_given_or_writes_would_repeat(
    runtime, item, tools
):
    runtime.batch(told("V1", tools=tools), [item])
    with pytest.raises(Refused, match=r"item 2: .* before a change"):
        runtime.batch(told("V2", tools=tools), ["New", item])
    assert len(runtime.list()) == 1


def test_each_field_of_a_line_is_used(runtime):
    write("jobs/a.pdf", PDF.decode())
    lines = [
        {"prompt": "Hi", "Namespace": "acme", "attachments": ["a.pdf"], "session": "s"},
        {"prompt": "Hi", "sender": "ann", "model": "fake"},
    ]
    file = write("jobs/jobs.jsonl", "\n".join(map(json.dumps, lines)))
    results = runtime.batch(Agent(model="fake"), file)
    one, two = (runtime.events(result.run_id)[0].event for result in results)
    assert (one.namespace, one.session, one.attachments[0].name) == ("acme", "s", "a.pdf")
    assert (two.sender, two.attachments) == ("ann", ())
    assert runtime.batch(Agent(model="fake"), file) == results


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ({"namspace": "acme"}, "unknown field 'namspace'.*namespace"),
        ({"attachments": ["missing.png"]}, "missing.png"),
        ({"attachments": [7]}, "list of paths"),
        ({"model": 7}, "model must be text"),
        ({"session": "s"}, "repeats the session"),
    ],
)
def test_any_other_field_stops_the_batch_before_it_starts(runtime, line, named):
    with pytest.raises(SetupError, match=f"item 2.*{named}"):
        runtime.batch(
            Agent(model="fake"), [{"prompt": "a", "session": "s"}, {"prompt": "b", **line}]
        )
    assert runtime.list() == []

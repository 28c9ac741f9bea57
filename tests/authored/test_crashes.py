"""A crash on each side of an install, of its verification and of each write in a chain."""

import pytest

from steadrun.testing import LocalRuntime, call
from support.crashes import dying, see_through
from support.runs import results_seen, scripted

CODE = """
def run(url=None):
    if url is None:
        return "idle"
    post = lambda path: {"tool": "http_request", "arguments": {"url": url + path, "method": "POST"}}
    return subtasks([post("/a"), post("/b")])[0]["json"]
"""


def changes_the_world(record):
    return record.stream.startswith("tool:") or record.data.get("effect") == "write"


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
def test_no_crash_repeats_a_write_or_an_install(api, tmp_path, after):
    fields = {"description": "Post.", "parameters": {"type": "object"}, "examples": [{}]}
    steps = call("tool_install", name="post", code=CODE, **fields), call("post", url=api.url)
    agent, doubts = scripted(*steps, "Done.", tools=["tool"]), []

    def took_effect(item):
        doubts.append(path := item.arguments["url"].removeprefix(api.url))
        return f'{{"path": "{path}"}}' if path in api.writes else None

    with dying(tmp_path / "whole") as whole:
        store, commits = whole.store, []
        append = store.append_together
        store.append_together = lambda some, *more: (
            commits.append(some[0][1]),
            append(some, *more),
        )
        see_through(whole, agent, took_effect)
    for commit, records in enumerate(commits, 1):
        # What matters is each commit that leads to a change, and the one that records its result.
        around = records if after else [*records, *commits[commit - 2]]
        if not any(map(changes_the_world, around)):
            continue
        api.requests.clear()
        with dying(tmp_path / str(commit), commit, after) as doomed:
            see_through(doomed, agent, took_effect)
        with LocalRuntime(store=tmp_path / str(commit)) as runtime:
            assert see_through(runtime, agent, took_effect).status == "success"
            assert (api.writes, results_seen(agent)[-1]) == (["/a", "/b"], '{"path":"/b"}')
            assert [record.kind for record in runtime.store.read("tool:post")] == [
                "revision_installed",
                "revision_verified",
            ]
            assert runtime.replay("r").diverged is None
    assert set(doubts) == {"/a", "/b"}

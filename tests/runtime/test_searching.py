"""Finding runs by their tags and times, and adding up what they used."""

from datetime import UTC, date, datetime

import pytest

from steadrun import FanOut, Runtime, SetupError
from steadrun.events.spending import Usage
from steadrun.testing import LocalRuntime, call
from support.runs import scripted, seq_of
from support.serving import TOKEN, serving
from support.shell import write
from support.stores import location  # noqa: F401

EVE = datetime(2030, 1, 31, 23, tzinfo=UTC)


def look() -> str:
    return "seen"


clerk = scripted(call("look"), "Done.", name="clerk", tools=[look])
team = scripted("Both.", name="team", strategy=FanOut(["a", "b"], agent=clerk))


def fill(runtime):
    runtime.run(clerk, "Go", "old", tags={"plan": "free", "agent": "x"}, session="s")
    runtime.advance("2h")
    runtime.run(team, "Go", "tree", tags={"plan": "pro", "région": "Øst's 100%"}, session="s")
    runtime.run(clerk, "Go", "plain")


@pytest.fixture
def filled(location, monkeypatch):  # noqa: F811
    monkeypatch.setenv(
        "STEADRUN_MODELS_FILE", str(write("m.yaml", "fake: {price: {input: 5, output: 30}}"))
    )
    with LocalRuntime(store=location, now=EVE) as runtime:
        fill(runtime)
        yield runtime


def test_runs_are_found_by_each_property_and_paged(filled):
    def ids(**search):
        return sorted(result.run_id for result in filled.list(**search))

    assert ids(tags={"plan": "pro"}) == ["tree", "tree~1", "tree~2"]
    assert ids(tags={"plan": "pro", "région": "Øst's 100%"}, roots=True) == ["tree"]
    assert ids(tags={"plan": "free", "région": "Øst's 100%"}) == []
    assert ids(agent="clerk", session="s", status="success") == ["old", "tree~1", "tree~2"]
    assert (
        ids(since="1h", roots=True) == ids(since=date(2030, 2, 1), roots=True) == ["plain", "tree"]
    )
    assert ids(until="2030-02-01T01:00+01:00") == ["old"]
    pages = [filled.list(roots=True, limit=2, offset=offset) for offset in (0, 2)]
    assert [[result.run_id for result in page] for page in pages] == [["plain", "tree"], ["old"]]
    for wrong in ({"since": "last week"}, {"tags": {"plan": 5}}, {"agent": 5}):
        with pytest.raises(SetupError):
            filled.list(**wrong)


def test_usage_counts_each_call_once_however_it_is_grouped(filled):
    old, tree, plain = (filled.show(run_id).usage for run_id in ("old", "tree", "plain"))
    assert old.cost_usd > 0
    assert filled.usage("plan") == {"": plain, "free": old, "pro": tree}
    assert filled.usage("day") == {"2030-01-31": old, "2030-02-01": tree + plain}
    assert filled.usage("model") == {"fake": old + tree + plain}
    assert filled.usage("session", since="2030-02-01") == {"": plain, "s": tree}
    assert filled.usage("tag:agent", tags={"plan": "free"}) == {"x": old}
    fork = filled.fork("old", seq_of(filled, "old", "tool_returned"))
    assert (fork.usage.model_calls, filled.usage("plan")["free"].model_calls) == (2, 3)
    before = filled.usage()
    filled.rebuild()
    assert filled.usage() == before
    assert sum(before.values(), Usage()).tool_calls == 4


def test_erasing_a_run_takes_its_tags_out_of_the_index(filled):
    filled.erase("tree")
    assert filled.list(tags={"plan": "pro"}) == []
    assert list(filled.usage("région")) == [""]


def test_the_commands_and_the_routes_choose_and_add_alike(cli, tmp_path, monkeypatch):
    with LocalRuntime(home=tmp_path / ".steadrun", now=EVE) as runtime:
        fill(runtime)
        sums = runtime.usage("plan", until="2030-02-02")
    listed = cli("list", "--tag", "plan=pro", "--agent", "clerk", "--offset", 1, "--json").json
    assert [result["run_id"] for result in listed] == ["tree~1"]
    assert cli("usage", "--by", "plan", "--json").json["pro"] == dict(sums["pro"])
    assert cli("usage").out.splitlines()[-1].split()[-3:] == ["8", "4", "unknown"]
    with serving(clerk, home=tmp_path / ".steadrun") as http:
        first = http.get("/v1/runs", params={"tag": ["plan=pro", "région=Øst's 100%"], "limit": 2})
        assert [result["run_id"] for result in http.get(first.links["next"]["url"]).json()] == [
            "tree"
        ]
        assert http.get("/v1/usage", params={"since": "soon"}).status_code == 422
        monkeypatch.setenv("STEADRUN_TOKEN", TOKEN)
        with Runtime(server=http.url) as remote:
            assert remote.usage("plan", until="2030-02-02") == sums
            remote.run(clerk, "Go", "far", tags={"plan": "a=b"}, variables={"n": date(2030, 1, 1)})
            assert [result.run_id for result in remote.list(tags={"plan": "a=b"}, roots=True)] == [
                "far"
            ]

import sys

import pytest

from steadrun import SetupError
from steadrun.projections.memory import persistent, rebuild
from steadrun.projections.memory.entries import DAY, score
from steadrun.projections.memory.prompt import line_of
from steadrun.projections.memory.words import Query
from steadrun.testing import call
from support.runs import scripted


def found(memory, text, **options):
    recalled = persistent.recall(memory.store, "default", text, memory.now, **options)
    return [one.entry.content for one in recalled]


def test_a_save_reaches_a_later_run_and_points_to_its_event(memory):
    memory.do(call("memory_save", key="dog", content="The dog is called Rex"), id="first")
    assert "The dog is called Rex" in memory.told("What is my dog's name?")
    (entry,) = memory.entries()
    shown = entry.to_dict(memory.now)
    source = list(memory.runtime.events(shown["run_id"]))[shown["seq"] - 1]
    assert (shown["run_id"], source.kind, shown["accesses"]) == ("first", "tool_returned", 1)


def test_namespaces_never_mix(memory):
    memory.save("pin", "The locker is number 17", namespace="ann")
    memory.save("pin", "The locker is number 99", namespace="bob")
    told = memory.told("locker?", namespace="bob")
    assert "99" in told and "17" not in told
    assert memory.told("locker?") == ""
    assert memory.do(call("memory_recall", query="locker")) == ["Nothing in memory matches."]
    persistent.forget_everything(memory.store, "bob")
    assert (memory.contents("ann"), memory.contents("bob")) == (["The locker is number 17"], [])


@pytest.mark.parametrize(
    "first, second, left",
    [
        ("The user prefers tabs", "user prefers tabs", ["The user prefers tabs"]),
        (
            "Deploys run on Fridays at noon",
            "Deploys run on Fridays at midnight",
            ["Deploys run on Fridays at noon | Deploys run on Fridays at midnight"],
        ),
        (
            "The user likes coffee",
            "The user doesn't like coffee",
            ["The user doesn't like coffee", "The user likes coffee"],
        ),
        ("Ann manages Bob", "Bob manages Ann", ["Ann manages Bob | Bob manages Ann"]),
        ("likes tea", "does not like tea", ["does not like tea", "likes tea"]),
        ("The cat is Tom", "Backups are weekly", ["Backups are weekly", "The cat is Tom"]),
    ],
)
def test_a_second_claim_reinforces_merges_or_adds(memory, first, second, left):
    memory.save("a", first, importance=8)
    memory.save("b", second, importance=2)
    assert memory.contents() == left
    assert max(entry.importance for entry in memory.entries()) == 8


def test_a_key_replaces_and_forgets_only_its_own_part_of_a_merged_entry(memory):
    memory.save("a", "Deploys run on Fridays at noon")
    memory.save("b", "Deploys run on Fridays at midnight")
    memory.save("A", "Nothing ships in August")
    assert memory.contents() == ["Deploys run on Fridays at midnight", "Nothing ships in August"]
    memory.save("c", "Deploys run on Fridays at dawn")
    persistent.forget(memory.store, "default", ["b"])
    assert memory.contents() == ["Deploys run on Fridays at dawn", "Nothing ships in August"]


def test_repeats_stay_one_bounded_entry(memory):
    for _ in range(22):
        memory.save("k", "The cat is Tom")
    (entry,) = memory.entries()
    assert (len(entry.mentions), entry.accesses) == (20, 21)


def test_the_score_is_the_documented_one():
    assert score(5, 0, 0.4, 7 * DAY) == pytest.approx(0.2 * 0.5 + 0.3 * 0.5 + 0.5 * 0.4)
    assert Query.of("blue car").relevance_of("a blue bicycle") == pytest.approx(0.25 + 0.1)
    assert Query.of("blue car").relevance_of("my blue car") == 1


def test_queries_and_contents_stay_text(memory):
    texts = ["100% of it'; DROP TABLE memory_entries; --", "我喜欢喝绿茶", "nul\0byte ? here", "🙂"]
    memory.do([call("memory_save", key=f"k{n}", content=text) for n, text in enumerate(texts)])
    assert found(memory, "'; drop table") == texts[:1]
    assert found(memory, "绿茶") == texts[1:2]
    assert found(memory, "byte\0") == ["nul byte ? here"]
    assert found(memory, "%") == found(memory, "_") == []
    assert len(memory.entries()) == 4


def test_tags_filter_and_bad_saves_are_refused(memory):
    memory.save("a", "Invoices go out monthly", tags=["Billing"])
    memory.save("b", "Reviews happen monthly")
    tagged, long, blank = memory.do(
        call("memory_recall", query="monthly", tags="billing"),
        call("memory_save", key="c", content="x" * 501),
        call("memory_save", key="c", content=" \n"),
    )
    assert "Invoices" in tagged and "Reviews" not in tagged
    assert "500" in long and "blank" in blank and len(memory.entries()) == 2


def test_unused_entries_fade_and_lapse_by_recorded_time(memory):
    for key, importance in {"trivia": 2, "plain": 5, "used": 5, "vital": 7}.items():
        memory.save(key, key, importance=importance)
    memory.save("brief", "brief", importance=9, expires_in_days=1)
    memory.days = 31
    memory.do(call("memory_recall", query="used"))
    assert "possibly stale" in line_of(memory.entries()[0], memory.now)
    weights = {entry.content: entry.importance for entry in memory.entries()}
    assert weights == {"trivia": 1, "plain": 5, "used": 5, "vital": 7}
    memory.days = 91
    memory.do(id="late")
    assert memory.contents() == ["used", "vital"]
    assert persistent.consolidation_of(memory.store, "late")["pruned"] == 2


def test_eviction_follows_the_recorded_limit_and_not_todays_setting(memory, monkeypatch):
    monkeypatch.setenv("STEADRUN_MEMORY_MAX_ENTRIES", "3")
    memory.save("a", "apples", importance=9)
    memory.save("b", "bananas")
    memory.save("c", "cherries")
    memory.do(call("memory_recall", query="bananas"))
    memory.save("d", "dates")
    assert memory.contents() == ["apples", "bananas", "dates"]
    monkeypatch.setenv("STEADRUN_MEMORY_MAX_ENTRIES", "1")
    assert rebuild(memory.store) == 3
    memory.told("anything")
    assert memory.contents() == ["apples"]


def test_a_large_namespace_is_searched_through_its_index(memory, monkeypatch):
    memory.save("old", "The zeppelin hangar opens early", importance=1)
    memory.do([call("memory_save", key=f"k{n}", content=f"hangar x{n} y{n}") for n in range(8)])
    for name, value in {"SCORED_IN_FULL": 2, "MATCHES": 2, "STANDING": 1, "POSTINGS": 6}.items():
        monkeypatch.setattr(persistent, name, value)
    assert found(memory, "hangar zeppelin")[0] == "The zeppelin hangar opens early"


def test_a_missing_extra_is_named_and_the_run_goes_on(memory, monkeypatch):
    monkeypatch.setenv("STEADRUN_MEMORY_EMBEDDINGS", "true")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SetupError, match=r"steadrun\[embeddings\]"):
        found(memory, "anything")
    result = memory.runtime.run(scripted("ok", memory=True), "hello")
    assert result.status == "success" and result.diagnostics

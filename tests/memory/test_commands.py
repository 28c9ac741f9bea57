from pathlib import Path

import pytest


@pytest.fixture
def command(cli):
    return lambda *words: cli("memory", *words)


def test_reading_creates_no_store(command):
    assert command("list", "--json").json == command("search", "x", "--json").json == []
    assert command("forget", "--all", "--json").json == {"forgotten": 0}
    command("forget", "m1").assert_refused("m1")
    assert not Path(".steadrun").exists()


def test_list_search_and_forget(memory, command, monkeypatch):
    memory.save("dog", "The dog is called Rex")
    memory.save("city", "Lives in Oslo")
    memory.save("dog", "The dog is called Fido", namespace="bob")
    assert "Lives in Oslo" in command("list").out
    (hit,) = command("search", "dogs", "--json").json
    assert hit["content"] == "The dog is called Rex"
    assert command("report", hit["run_id"], "--json").json["pruned"] == 0
    command("forget", hit["id"], "--namespace", "bob").assert_refused("bob", hit["id"])
    command("forget", "city", "nothing").assert_refused("nothing")
    assert command("forget", hit["id"]).out == "Forgot 1 entry.\n"
    assert [row["content"] for row in command("list", "--json").json] == ["Lives in Oslo"]
    assert "Rex" not in repr(memory.store.read("memory:default"))
    monkeypatch.setenv("STEADRUN_MEMORY_NAMESPACE", "bob")
    assert "Fido" in command("search", "dog").out


def test_the_chat_preset_remembers(memory):
    memory.runtime.run("chat", "I prefer metric units.", model="fake")
    memory.runtime.run("chat", "How far is Oslo?", model="fake", id="later")
    (recalled,) = (r.event for r in memory.runtime.events("later") if r.kind == "memory_recalled")
    assert "I prefer metric units." in recalled.text


def test_bad_input_gets_one_line(memory, command, monkeypatch):
    command("search", " ").assert_refused("empty")
    command("search", "x" * 2001).assert_refused("2,000")
    command("list", "--namespace", " ").assert_refused("namespace")
    command("forget").assert_refused("--all")
    command("forget", "a", "--all").assert_refused("--all")
    monkeypatch.setenv("STEADRUN_MEMORY_MAX_ENTRIES", "0")
    command("search", "x").assert_refused("STEADRUN_MEMORY_MAX_ENTRIES")

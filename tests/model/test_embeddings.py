"""Recall with the real embedding model, which is downloaded."""

import time

import pytest

from steadrun import SetupError
from steadrun.projections.memory import persistent, rebuild
from steadrun.testing import call
from support.runs import scripted

pytestmark = pytest.mark.model


def save(runtime, key, content, namespace=None):
    agent = scripted(call("memory_save", key=key, content=content), "ok", tools=["memory"])
    runtime.run(agent, "go", namespace=namespace)


def found(runtime, text):
    recalled = persistent.recall(runtime.store, "default", text, time.time())
    return [one.entry.content for one in recalled]


def test_a_paraphrase_is_found_and_follows_changes(runtime, monkeypatch):
    store, question = runtime.store, "What car do I own?"
    save(runtime, "a", "The user drives an electric Volvo")
    save(runtime, "b", "Backups are copied nightly")
    save(runtime, "a", "Owns a red car", namespace="other")
    assert found(runtime, question) == []
    monkeypatch.setenv("STEADRUN_MEMORY_EMBEDDINGS", "true")
    assert found(runtime, question) == ["The user drives an electric Volvo"]
    save(runtime, "a", "The user drives a Toyota sedan")
    assert found(runtime, question) == ["The user drives a Toyota sedan"]
    rebuild(store)
    assert found(runtime, question) == ["The user drives a Toyota sedan"]
    persistent.forget(store, "default", ["a"])
    assert found(runtime, question) == []
    assert store.query("SELECT count(*) FROM memory_vectors") == [(1,)]


def test_a_folder_without_a_model_is_named(runtime, monkeypatch, tmp_path):
    monkeypatch.setenv("STEADRUN_MEMORY_EMBEDDINGS", "true")
    monkeypatch.setenv("STEADRUN_MEMORY_EMBEDDING_MODEL", str(tmp_path))
    with pytest.raises(SetupError, match="STEADRUN_MEMORY_EMBEDDING_MODEL"):
        found(runtime, "anything")

"""Old, new and damaged logs."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import ClassVar

import pytest

from steadrun import StoreError
from steadrun.events import codec, kinds
from steadrun.events.base import Event, Record
from steadrun.events.messages import UserMessage
from steadrun.events.run import HostFailed
from steadrun.events.store import StoreAddress
from steadrun.events.stores import open_store
from steadrun.events.transcript import transcript_of
from support.runs import scripted


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)


def opened(path):
    return open_store(StoreAddress(str(path)))


def test_an_old_version_is_upcast_step_by_step(monkeypatch):
    class Third(Event):
        kind: ClassVar = HostFailed.kind
        version: ClassVar = 3
        words: list[str]

    row = codec.encode(Record.new("run:r", 1, HostFailed(message="a b")))
    monkeypatch.setitem(kinds.KINDS, Third.kind, Third)
    monkeypatch.setitem(kinds.UPCASTERS, (Third.kind, 1), lambda old: {"text": old["message"]})
    monkeypatch.setitem(
        kinds.UPCASTERS, (Third.kind, 2), lambda old: {"words": old["text"].split()}
    )
    assert codec.decode(row).event == Third(words=["a", "b"])


def test_every_old_version_has_an_upcaster():
    owed = {(kind, n) for kind, event in kinds.KINDS.items() for n in range(1, event.version)}
    assert set(kinds.UPCASTERS) == owed


@pytest.mark.parametrize(
    "kind, change",
    [("from_the_future", {}), (None, {"v": 99}), (None, {"data": {"message": "", "extra": 1}})],
)
def test_an_event_newer_than_the_code_is_refused(kind, change):
    row = codec.encode(Record.new("run:r", 4, HostFailed(message="")))
    body = json.dumps({**json.loads(row.state), **change}).encode()
    with pytest.raises(StoreError, match=r"event 4 of run:r.*newer steadrun"):
        codec.decode(replace(row, topic=kind or row.topic, state=body))


def test_a_database_newer_than_the_code_is_refused(tmp_path):
    opened(path := tmp_path / "s").close()
    sql(path, "PRAGMA user_version=99")
    with pytest.raises(StoreError, match="format 99, from a newer steadrun"):
        opened(path)


def test_another_programs_database_is_left_as_it_was(tmp_path):
    sql(path := tmp_path / "s", "CREATE TABLE orders (id)")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="another program's database"):
        opened(path)
    assert path.read_bytes() == before


def test_a_missing_event_is_noticed(runtime):
    runtime.run(scripted("hi"), "go", id="r")
    sql(".steadrun/store.sqlite", "DELETE FROM events WHERE originator_version = 3")
    with pytest.raises(StoreError, match="its event 3 is missing"):
        runtime.show("r")


def test_many_may_create_the_store_at_once(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        stores = list(pool.map(opened, [tmp_path / "new" / "s"] * 8))
    assert [store.position() for store in stores] == [0] * 8


def test_commits_are_synced_to_disk(tmp_path):
    store = opened(tmp_path / "s")
    assert (store.query("PRAGMA synchronous"), store.query("PRAGMA journal_mode")) == (
        [(2,)],
        [("wal",)],
    )


def test_branches_of_a_transcript_keep_their_own_encodings():
    def said(*texts):
        return [UserMessage(text=text) for text in texts]

    def encode(message):
        encoded.append(message.text)
        return message.text

    encoded, trunk = [], transcript_of(*said("a", "b"))
    trunk.encoded(encode).append("a caller's own")
    left, right = trunk.plus(*said("l")), trunk.plus(*said("r"))
    branches = left, right, trunk, left.plus(*said("m"))
    assert ["".join(branch.encoded(encode)) for branch in branches] == ["abl", "abr", "ab", "ablm"]
    assert sorted(encoded) == list("ablmr")

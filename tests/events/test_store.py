"""The contract of every store."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from steadrun.errors import StoreBusy
from steadrun.events.base import Record
from steadrun.events.run import HostFailed
from steadrun.events.store import UNSET, Conflict
from support.runs import until
from support.shell import spawn


def note(stream, seq, text="x"):
    return Record.new(stream, seq, HostFailed(message=text))


@pytest.mark.parametrize("text", ["nul \0", r"spelt \u0000", "😀", '{"_type_": "x", "_data_": 1}'])
def test_a_record_comes_back_as_it_went_in(store, text):
    record = note("run:'; DROP TABLE events; --", 1, text)
    store.append([record])
    assert store.read(record.stream) == [record]


def test_a_conflict_in_one_stream_appends_nothing_to_any(store):
    store.append([note("a", 1)])
    with pytest.raises(Conflict):
        store.append([note("b", 1), note("a", 1)])
    assert (len(store.read("a")), store.read("b")) == (1, [])


def test_of_many_writers_to_one_place_exactly_one_wins(store):
    def tries(writer):
        try:
            store.append([note("a", 1, str(writer))])
        except Conflict:
            return None
        return str(writer)

    with ThreadPoolExecutor(8) as pool:
        winners = [winner for winner in pool.map(tries, range(8)) if winner]
    assert winners == [store.last("a").event.message]


@pytest.mark.parametrize("committed", [False, True])
def test_a_passing_fault_leaves_exactly_one_record(store, monkeypatch, committed):
    insert, faults = store._recorder.insert_events, [StoreBusy("lost")]

    def flaky(rows, **checks):
        if committed or not faults:
            insert(rows, **checks)
        if faults:
            raise faults.pop()

    monkeypatch.setattr(store._recorder, "insert_events", flaky)
    store.append([record := note("a", 1)])
    assert store.read("a") == [record]


def test_changes_come_in_order_across_pages(store):
    store.append([note(stream, seq) for seq in range(1, 1101) for stream in "ab"])
    changes = list(store.changes(0, store.position()))
    assert [(c.stream, c.seq) for c in changes] == [(s, n) for n in range(1, 1101) for s in "ab"]


def test_a_projection_applies_each_stretch_once(store):
    store.project("p", None, 0, [("CREATE TABLE seen (n INTEGER)", ())])
    store.project("p", 0, 5, [("INSERT INTO seen VALUES (?)", [5])])
    with pytest.raises(Conflict):
        store.project("p", 0, 7, [("INSERT INTO seen VALUES (?)", [7])])
    assert (store.checkpoint("p"), store.query("SELECT n FROM seen")) == (5, [(5,)])


def test_only_the_first_reader_sets_a_projection_up(store):
    store.project("p", UNSET, 3, [])
    with pytest.raises(Conflict):
        store.project("p", UNSET, 0, [])
    assert store.checkpoint("p") == 3


def test_users_text_stays_text_in_a_projection(store):
    texts = ["nul \0", r"\u0000", "\ufdd00\ufdd01\0", "?%s %(a)s", "'); DROP TABLE said; --", "😀"]
    rows = [("INSERT INTO said VALUES (?, '?%')", [text]) for text in texts]
    store.project("p", None, 0, [("CREATE TABLE said (words TEXT, mark TEXT)", ()), *rows])
    for text in texts:
        assert store.query("SELECT * FROM said WHERE words = ?", [text]) == [(text, "?%")]


def test_a_sound_store_passes_its_checks_unchanged(store):
    store.append([note("a", 1)])
    store.require_sound()
    store.require_writable()
    assert store.position() == 1


def test_closing_lets_a_read_in_progress_finish_and_refuses_the_next(store):
    counting = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n WHERE x < 5000) "
    sizes = []

    def read_on():
        while True:
            sizes.append(len(store.query(counting + "SELECT x FROM n")))

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read_on) for _ in range(2)]
        until(lambda: sizes)
        store.close()
    assert [str(reader.exception()).endswith("is closed") for reader in readers] == [True] * 2
    assert set(sizes) == {5000}


def test_an_owner_lives_until_it_lets_go(store):
    lease = store.lease()
    assert store.is_alive(lease.owner)
    lease.release()
    assert not store.is_alive(lease.owner)


def test_an_owner_dies_with_its_process_though_its_fork_lives_on(store):
    script = f"""
import os, sys
from steadrun.events.stores import StoreAddress, open_store
lease = open_store(StoreAddress({store.address.location!r})).lease()
if os.fork() == 0:
    print(lease.owner, flush=True)
os.read(0, 1)
"""
    reader, writer = os.pipe()
    with spawn("-c", script, program=[sys.executable], stdin=reader) as owner:
        name = owner.stdout.readline().strip()
        was_alive = store.is_alive(name)
        owner.kill()
        owner.wait()
        try:
            until(lambda: not store.is_alive(name), seconds=10 if store.shared else 0)
        finally:
            os.close(writer)
    assert was_alive

from pathlib import Path

import pytest

from steadrun import FanOut, StoreError
from steadrun.testing import LocalRuntime, call
from support.crashes import dying, see_through
from support.runs import scripted

BEFORE = {
    "a.py": b"\xef\xbb\xbfone\r\ntwo\r\nthr\xc3\xa9e\r\n",
    "b.sh": b"echo b",
    "c.txt": b"c\n",
    "logo.png": b"\0\xff",
}
STEPS = (
    call("code_read", file_paths=["a.py", "b.sh", "c.txt"]),
    [
        call("code_edit", path="a.py", old=old, new=new)
        for old, new in (("two", "2"), ("one\n", ""))
    ],
    [call("code_delete", path="b.sh"), call("code_write", path="c.txt", content="new")],
    [call("code_move", path=a, new_path=b) for a, b in (("logo.png", "b.sh"), ("c.txt", "d.txt"))],
    call("code_write", path="c.txt", content="again"),
    "Done.",
)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def laid_out(project):
    for name, data in BEFORE.items():
        Path(name).write_bytes(data)
    Path("b.sh").chmod(0o750)


@pytest.fixture
def changed():
    with LocalRuntime(home=".steadrun") as runtime:
        agent = scripted(*STEPS, tools=["code"], strategy=FanOut(["only"]))
        assert runtime.run(agent, "go", id="r").status == "success"
    return files()


def test_undo_brings_back_every_byte_and_can_be_repeated(cli, changed):
    assert "would remove d.txt" in cli("undo", "r", "--dry-run").out and files() == changed
    done = cli("undo", "r", "--json").json
    assert (done["restored"], done["removed"], files()) == (list(BEFORE), ["d.txt"], BEFORE)
    assert Path("b.sh").stat().st_mode & 0o777 == 0o750
    assert (cli("undo", "r").out, files()) == ("Nothing to undo.\n", BEFORE)
    cli("undo", "nobody").assert_refused("nobody")


@pytest.mark.parametrize("name", ["a.py", "b.sh", "d.txt", "logo.png"])
def test_undo_changes_nothing_if_one_file_has_changed_since(cli, changed, name):
    Path(name).write_bytes(b"mine")
    cli("undo", "r").assert_refused(name)
    assert files() == {**changed, name: b"mine"}


def test_undo_never_writes_a_redaction_in_place_of_a_secret(cli, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-0123456789abcdef")
    Path("c.txt").write_text(f"old {key}\n")
    with LocalRuntime(home=".steadrun") as runtime:
        steps = STEPS[0], call("code_edit", path="c.txt", old="old", new="new"), "Done."
        runtime.run(scripted(*steps, tools=["code"]), "go", id="r")
        assert key not in str([record.data for record in runtime.events("r")])
    cli("undo", "r").assert_refused("c.txt", "secret")


@pytest.mark.parametrize("lost", ["Edited a.py: it has 3", "Deleted", "Wrote c.txt", "Moved logo"])
def test_a_change_whose_result_a_crash_lost_is_made_once_and_can_be_undone(cli, lost):
    Path(".steadrun").mkdir()
    agent, store = scripted(*STEPS, tools=["code"]), ".steadrun/store.sqlite"
    with dying(store) as doomed:
        append = doomed.store.append_together

        def until_lost(records, *patience):
            if any(
                getattr(it.event, "output", "").startswith(lost)
                for _, some in records
                for it in some
            ):
                doomed.store.append_together = crashed
            return (
                crashed() if doomed.store.append_together is crashed else append(records, *patience)
            )

        doomed.store.append_together = until_lost
        doomed.run(agent, "go", id="r")
    cli("undo", "r").assert_refused("has not ended")
    with LocalRuntime(store=store) as runtime:
        assert see_through(runtime, agent, None).status == "success"
    assert (files()["a.py"], files()["d.txt"]) == (b"\xef\xbb\xbf2\r\nthr\xc3\xa9e\r\n", b"new")
    assert (cli("undo", "r").code, files()) == (0, BEFORE)


def crashed(*_):
    raise StoreError("crashed")

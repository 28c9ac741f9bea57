# ruff: noqa: E501
import email
import shutil
import tomllib
from pathlib import Path

import pytest

from steadrun.knowledge.graph import index
from steadrun.knowledge.graph.queries import SyntaxGraph
from steadrun.testing import call
from steadrun.tools.project import Project
from support.graph_truth import compare, compare_with_jedi, precision_and_recall
from support.runs import results_seen, scripted
from support.shell import write

SOURCES = {
    "py": {
        "base.py": "class Store:\n    def save(self): pass\ndef helper(): pass\n",
        "disk.py": "from base import Store, helper as aid\nclass Disk(Store):\n    def save(self): self.flush()\n    def flush(self): aid()\ndef run(x): x.flush()\n",
    },
    "ts": {
        "base.ts": "export interface Store {\n  save(): void }\nexport function helper() {}\n",
        "disk.ts": "import { Store, helper as aid } from './base'\nclass Disk implements Store {\n  save() { this.flush() }\n  flush() { aid() } }\nconst run = (x: any) => x.flush()\n",
    },
    "js": {
        "base.js": "export class Store {\n  save() {} }\nexport function helper() {}\n",
        "disk.js": "import { Store, helper as aid } from './base.js'\nclass Disk extends Store {\n  save() { this.flush() }\n  flush() { aid() } }\nfunction run(x) { x.flush() }\n",
    },
    "go": {
        "base.go": "package p; type Store struct{}\nfunc (s *Store) save() {}\nfunc helper() {}\n",
        "disk.go": "package p\ntype Disk struct { *Store }\nfunc (d *Disk) save() { d.flush() }\nfunc (d *Disk) flush() { helper() }\nfunc run(x any) { x.flush() }\n",
    },
}  # fmt: skip


def ask(type, entity=None):
    return SyntaxGraph(index.index_of(Project.here())).query(type, entity)


@pytest.mark.parametrize("language", SOURCES)
@pytest.mark.parametrize(
    "as_saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"]
)
def test_each_language_answers_with_file_and_line(language, as_saved):
    for name, text in SOURCES[language].items():
        Path(name).write_bytes(as_saved(text).encode())
    base, disk = SOURCES[language]
    assert ask("callers", "Disk.flush") == [
        f"{disk}:3 Disk.save calls flush",
        f"{disk}:5 run calls flush (by name only)",
    ]
    assert ask("callees", "flush") == [f"{disk}:4 calls {base}:3 function helper"]
    assert ask("extensions", "Store") == [f"{disk}:2 class Disk(Store)"]
    assert ask("overrides", "Store.save") == [
        f"Store.save is overridden by {disk}:3 method Disk.save"
    ]
    assert ask("hierarchy", "Disk")[1].startswith(f"ancestor: {base}:1")
    assert [line.split()[-1] for line in ask("class", "Disk")] == [
        "Disk(Store)",
        "Disk.save",
        "Disk.flush",
    ]
    assert f"2 away: {disk}:3 Disk.save calls flush" in ask("impact", "helper")
    assert ask("search", "HELP") == [f"{base}:3 function helper"]


def test_a_protocol_lists_those_that_have_its_methods():
    write(
        "a.go",
        "package p\ntype Saver interface { Save() }\ntype File struct{}\nfunc (f File) Save() {}\n",
    )
    assert ask("protocol") == ["a.go:2 protocol Saver"]
    assert ask("protocol", "Saver")[-1] == "has its methods: a.go:3 class File (by name only)"


def test_the_graph_agrees_with_python_itself_on_a_real_package():
    shutil.copytree(Path(email.__file__).parent, "copy/email")
    for relation, (ours, truth) in compare("copy", "email").items():
        precision, recall = precision_and_recall(ours, truth)
        assert len(truth) > 50 and precision > 0.95 and recall > 0.9, (relation, precision, recall)


def test_only_changed_files_are_parsed_again_and_a_syntax_error_spoils_nothing_else(monkeypatch):
    before, parsed, facts_of = ask("search", "step"), [], index.facts_of
    monkeypatch.setattr(
        index, "facts_of", lambda path, source: parsed.append(path) or facts_of(path, source)
    )
    write("shop/broken.py", "def fine(): pass\n\ndef broken(:\n    ]]\n")
    Path("shop/binary.py").write_bytes(b"\xff\0\xfe")
    Path("shop/tax.py").unlink()
    assert ask("search", "step") == [line for line in before if "tax" not in line]
    assert (ask("search", "fine"), parsed) == (
        ["shop/broken.py:1 function fine"],
        ["shop/binary.py", "shop/broken.py"],
    )


def test_the_model_asks_through_the_graph_tools(runtime):
    steps = [
        call("graph_overview"),
        call("graph_query", type="search", entity="step", limit=2),
        call("graph_query", type="callers"),
    ]
    agent = scripted(steps, "ok", tools=["graph"])
    runtime.run(agent, "go")
    overview, found, refused = results_seen(agent)
    assert ("python 3" in overview, "[13 more" in found, "needs an entity" in refused) == (
        True,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("name", "source", "lines"),
    [
        ("a.py", "def used(f): pass\n@used\ndef a(): pass\nb = map(used, [])\ndef c(used): return used\nd(used=1)  # used\n", [2, 4]),
        ("a.py", "class A:\n  @property\n  def used(self): pass\ndef b(a: A): return a.used\ndef c(): return used\n", [4]),
        ("a.py", "class used: pass\ndef a(x: list[used]): pass\ndef b():\n  used = 1\n  return used\n", [2]),
        ("a.tsx", "function used() {}\nconst a = [1].map(used)\nconst b = <used>\n</used>\nconst c = {used}\nconst d = {used: 1}\n", [2, 3, 5]),
        ("a.ts", "type used = string\nlet a: used[]\nfunction b<T extends used>() {}\n", [2, 3]),
        ("a.go", "package p\nfunc used() {}\nvar a = T{Args: used}\nfunc b() { used := 1; _ = used }\n", [3]),
        ("a.rs", "struct A;\nimpl A { fn used() {}\nfn b() { Self::used() } }\nfn c() { f(A::used) }\n", [3, 4]),
    ],
    ids=["decorator", "property", "annotation", "jsx", "alias", "go", "rust"],
)  # fmt: skip
def test_every_use_of_a_name_is_found_and_no_namesake(name, source, lines):
    write(name, source)
    found = ask("callers", "used")
    assert [line.split()[0] for line in found] == [f"{name}:{line}" for line in lines]
    assert not any("by name only" in line for line in found)


def test_the_graph_says_where_it_may_have_missed_a_use(runtime):
    write("a.py", "def hook(): pass\nrun = globals()['hook']\n")
    write("pyproject.toml", 'start = "a:hook"')
    agent = scripted(call("graph_query", type="impact", entity="hook"), "ok", tools=["graph"])
    runtime.run(agent, "go")
    (said,) = results_seen(agent)
    assert all(part in said for part in ("string at a.py:2", "pyproject.toml", "may still be used"))


def test_the_graphs_uses_agree_with_jedi():
    shutil.copytree(Path(tomllib.__file__).parent, "copy/tomllib")
    (certain, truth), (every, _) = compare_with_jedi("copy").values()
    assert len(truth) > 200 and precision_and_recall(certain, truth)[0] > 0.97
    assert precision_and_recall(every, truth)[1] > 0.98

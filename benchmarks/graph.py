"""The graph's speed on 100,000 lines of the standard library, and its accuracy.

PYTHONPATH=tests python benchmarks/graph.py
"""

import email
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from steadrun.knowledge.graph.index import index_of
from steadrun.knowledge.graph.queries import SyntaxGraph
from steadrun.tools.project import Project
from support.graph_truth import compare, compare_with_jedi, precision_and_recall

LINES = 100_000
PACKAGE = Path(email.__file__).parent


def seconds_to_answer(folder: str) -> float:
    began = time.process_time()
    SyntaxGraph(index_of(Project(Path(folder).resolve()))).query("callers", "close")
    return time.process_time() - began


with TemporaryDirectory() as folder:
    lines, files = 0, iter(sorted(PACKAGE.parent.glob("*.py")))
    while lines < LINES:
        copied = Path(shutil.copy(next(files), folder))
        lines += copied.read_bytes().count(b"\n")
    print(f"index {lines:,} lines and answer: {seconds_to_answer(folder):.2f} s")
    copied.write_bytes(copied.read_bytes() + b"\n# changed\n")
    print(f"answer after one file changed: {seconds_to_answer(folder):.2f} s")

with TemporaryDirectory() as folder:
    shutil.copytree(PACKAGE, Path(folder, "email"))
    for relation, (ours, truth) in compare(folder, "email").items():
        precision, recall = precision_and_recall(ours, truth)
        print(f"| {relation} | {len(truth):,} | {precision:.1%} | {recall:.1%} |")

for package in (email, httpx):
    with TemporaryDirectory() as folder:
        shutil.copytree(Path(package.__file__).parent, Path(folder, package.__name__))
        for relation, (ours, truth) in compare_with_jedi(folder).items():
            precision, recall = precision_and_recall(ours, truth)
            name = f"{package.__name__}, {relation}"
            print(f"| {name} | {len(truth):,} | {precision:.1%} | {recall:.1%} |")

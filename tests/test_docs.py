import re
from pathlib import Path

import pytest

from steadrun.testing import LocalRuntime
from support.shell import write
from support.vendor import completion

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# The help desk is an application, with a test of its own.
EXAMPLES = sorted(set(ROOT.glob("examples/**/*.py")) - set(ROOT.glob("examples/helpdesk/*")))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readmes_agent_does_what_the_readme_says(vendor):
    source = re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    refund = ("a", "refund", '{"order_id": "17", "cents": 2500}')
    vendor.answers(completion(calls=[refund]), completion("Refunded."))
    with LocalRuntime() as runtime:
        assert runtime.run(write("support.py", source), "Refund order 17", "r1").status == "waiting"
        assert runtime.approve("r1").output == "Refunded."


def test_the_workflows_page_begins_with_one_that_runs(runtime):
    page = (ROOT / "docs/workflows.md").read_text()
    code = write("order.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert runtime.run(code, "17", "o17").status == "waiting"
    runtime.signal("o17", "paid", {"cents": 2500}, id="evt-1")
    assert runtime.wait("o17", 30).output == "shipped"


def test_the_evaluation_pages_test_passes():
    page = (ROOT / "docs/evaluation.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert names["test_it_knows_its_capitals"]() is None


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_runs_with_the_prompt_that_it_suggests(runtime, example):
    prompt = re.search(r'steadrun run "(.+?)"', example.read_text())[1]
    result = runtime.run(example, prompt, model="fake")
    assert (result.status, runtime.replay(result.run_id, agent=example).diverged) == (
        "success",
        None,
    )

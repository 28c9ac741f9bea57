"""A tool's code gives CPython's result, or an error."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from steadrun.authored import sandbox
from steadrun.tools.results import ToolError

_, *PARTS = Path(__file__).with_name("snippets.txt").read_text("utf-8").split("\n## ")
SNIPPETS = dict(part.split("\n", 1) for part in PARTS)
CORNERS = [
    r"import re; result = [re.sub('(a)|b', r'[\1\n]', 'ab'), re.findall('x*', 'axb')]",
    r"import re; result = [bool(re.search('a$', 'a\n')), re.findall(r'\w+', 'é1', re.A)]",
    "from datetime import datetime as d; result = str(d.strptime('03/04/24', '%d/%m/%y'))",
    "from datetime import datetime as d; result = d.strptime('03/04/24', '%d/%m/%Y')",
    "from datetime import datetime as d; result = str(d.fromisoformat('20240102T0304Z'))",
    "result = any(row['a'] for row in [{'a': 1}, {}])",
    "pairs = zip('ab', 'cd'); result = [list(pairs), list(pairs)]",
    "result = [hasattr('', 'upper'), getattr([], 'append', None) is None]",
    "result = f'{None:>5}'",
    "result = list({8, 1, 16, 3})",
    "class A:\n  def __len__(self): return 0\nresult = bool(A())",
    "try: assert 1 == 2\nexcept AssertionError as error: result = str(error)",
    "result = {1: 2**80, None: 1e22, 'nul': '\\0'}",
    "import asyncio\nasync def f(n):\n  await asyncio.sleep(n / 100); return n\n"
    "async def both(): return await asyncio.gather(f(2), f(1))\nresult = asyncio.run(both())",
]


def in_the_sandbox(code, host=lambda *_: None, seed="seed"):
    around = sandbox.Surroundings(datetime(2030, 1, 2, tzinfo=UTC), seed, host, print)
    code += "\ndef run():\n    return result"
    sandbox.check(code)
    return json.loads(sandbox.execute(code, {}, around, threading.Event()))


@pytest.mark.parametrize("code", [*SNIPPETS.values(), *CORNERS], ids=[*SNIPPETS, *range(14)])
def test_the_result_is_cpythons(code):
    names = {"__name__": "builtins"}
    try:
        exec(code, names)
    except Exception as error:
        assert code in CORNERS
        with pytest.raises(ToolError, match=type(error).__name__):
            in_the_sandbox(code)
    else:
        assert repr(in_the_sandbox(code)) == repr(json.loads(json.dumps(names["result"])))


def test_the_host_can_be_called_from_a_callback():
    code = "import re; result = re.sub('a', lambda _: call('x'), 'aba')"
    assert in_the_sandbox(code, lambda *_: ["X"]) == "XbX"


def test_every_clock_and_source_of_chance_follows_the_surroundings():
    code = (
        "import datetime, os, random, secrets, time, uuid\ntime.sleep(90)\n"
        "result = [str(datetime.datetime.now()), random.random(), random.Random().random(), "
        "str(uuid.uuid4()), secrets.token_hex(), os.urandom(4).hex()]"
    )
    first, other = in_the_sandbox(code), in_the_sandbox(code, seed="other")
    assert first == in_the_sandbox(code) and first[0] == "2030-01-02 00:01:30"
    assert not set(first[1:]) & set(other[1:])


def test_calls_share_nothing_even_side_by_side():
    def one(number):
        def host(*_):
            if number % 2:
                raise LookupError(number)
            return [number]

        code = "import json; json.n = getattr(json, 'n', 0) + 1; result = [json.n, call('x')]"
        try:
            return in_the_sandbox(code, host)
        except LookupError as error:
            return error.args[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(one, range(12))) == [n if n % 2 else [1, n] for n in range(12)]


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import requests", "only with fetch()"),
        ("from urllib import request", "only with fetch()"),
        ("import pandas as pd", "standard library alone"),
        ("from concurrent.futures import ThreadPoolExecutor", "use subtasks()"),
        ("from itertools import nothing", "itertools has no 'nothing'"),
        ("text = open('a').read()", "use read_file()"),
        ("import os; key = os.environ['KEY']", 'use secret("NAME")'),
    ],
)
def test_what_cannot_work_is_refused_at_install(runtime, code, advice):
    definition = {"name": "t", "description": "T.", "parameters": {"type": "object"}}
    result = runtime.call_tool("tool_install", {**definition, "code": f"def run():\n    {code}"})
    assert "code, line 2: " in result.error.message and advice in result.error.message


def test_an_import_with_a_fallback_may_fail():
    code = "try: import ujson as j\nexcept ImportError: import json as j\nresult = j.__name__"
    assert in_the_sandbox(code) == "json"

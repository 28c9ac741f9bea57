"""The console's files, and one run as a single page that needs nothing else."""

import base64
import json
from functools import cache
from hashlib import sha256
from pathlib import Path

from steadrun.projections.views import RunView, for_sharing

STATIC = Path(__file__).with_name("static")
SCRIPTS = (
    "dom",
    "pending",
    "lists",
    "story",
    "charts",
    "travel",
    "run",
    "compare",
    "reports",
    "main",
)


@cache
def script() -> str:
    return "\n".join(['"use strict";', *(_read(f"{name}.js") for name in SCRIPTS)])


@cache
def style() -> str:
    return _read("console.css")


def served_page() -> str:
    head = '<link rel="stylesheet" href="/console.css"><script defer src="/console.js"></script>'
    return _page(head, "")


def shared_page(view: RunView) -> str:
    allowed = f"script-src {_hash(script())}; style-src {_hash(style())}"
    policy = f"default-src 'none'; img-src data:; {allowed}"
    head = f'<meta http-equiv="content-security-policy" content="{policy}"><style>{style()}</style>'
    # With no "<" left in it, nothing in the run can close the element.
    data = json.dumps(for_sharing(view).model_dump(mode="json")).replace("<", "\\u003c")
    holder = f'<script type="application/json" id="shared">{data}</script>'
    return _page(head, f"{holder}<script>{script()}</script>")


def _page(head: str, tail: str) -> str:
    top, middle, bottom = _read("page.html").split("<!-- more -->")
    return "".join([top, head, middle, tail, bottom])


def _read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(text.encode()).digest()).decode()}'"

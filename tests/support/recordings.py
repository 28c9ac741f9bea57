"""Real vendor traffic, read in place from outside the repository."""

import json
import os
from pathlib import Path

import pytest

from support.vendor import Response

FOLDER = Path(os.environ.get("RECORDINGS", Path(__file__).parents[3] / "shared" / "recordings"))

needed = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"no recordings in {FOLDER}")


def names(api):
    return sorted(f"{api}/{path.stem}" for path in (FOLDER / api).glob("*.json"))


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def response_of(exchange):
    recorded = exchange["response"]
    return Response(
        recorded["body"],
        recorded["status"],
        recorded.get("headers") or {},
        recorded["content_type"],
    )

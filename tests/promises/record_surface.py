"""Record the names that a release's docs show. See docs/testing.md."""

import sys
from pathlib import Path

from steadrun.server.service import LocalService
from steadrun.testing import LocalRuntime
from support.promises import shown_in_the_docs, surface

here = Path(__file__).resolve().parent
(release := here / "releases" / sys.argv[1]).mkdir(parents=True)
with LocalRuntime() as runtime:
    lines = shown_in_the_docs(surface(LocalService(runtime.local)), here.parents[1])
(release / "surface.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")

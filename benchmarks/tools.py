"""Speed and memory of the built-in tools: `python benchmarks/tools.py`. Starts no Ray."""

import os
import resource
import shutil
import statistics
import sys
import sysconfig
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from steadrun import ToolContext
from steadrun.projections.past import Past, PastCall
from steadrun.tools.code.actions import code_read, code_search
from steadrun.tools.terminal.actions import terminal_exec

CONTEXT = ToolContext(run_id="r", call_id="c1", idempotency_key="k", _approved=True)


def median_seconds(action, times=5):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(times))


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def commands():
    sandboxed = terminal_exec("echo ok", CONTEXT).facts["sandboxed"]
    seconds = median_seconds(lambda: terminal_exec("echo ok", CONTEXT))
    print(f"echo ok: {seconds * 1000:.0f} ms (sandboxed: {sandboxed})")
    before = peak_megabytes()
    facts = terminal_exec(f"yes {'x' * 99} | head -c 100000000", CONTEXT).facts
    growth = peak_megabytes() - before
    print(f"{facts['output_bytes']:,} bytes printed: {facts['seconds']} s, peak +{growth:.1f} MB")


def late_read():
    """The worst case: a file that none of the earlier calls has touched."""
    for name in ("old.py", "new.py"):
        Path(name).write_text("x = 1\n" * 100)
    output, latest = code_read(CONTEXT, "old.py"), None
    for number in range(1, 2001):
        latest = PastCall(
            f"c{number}", "code_read", {}, False, "", None, output.facts, True, latest
        )
    for label, context in {"no": CONTEXT, "2,000": replace(CONTEXT, _past=Past(latest))}.items():
        seconds = median_seconds(lambda context=context: code_read(context, "new.py"), 21)
        print(f"read after {label} calls: {seconds * 1000:.1f} ms")


def search():
    skipped = shutil.ignore_patterns("site-packages", "__pycache__")
    os.chdir(shutil.copytree(sysconfig.get_path("stdlib"), "stdlib", ignore=skipped))
    sources = list(Path().rglob("*.py"))
    megabytes = sum(path.stat().st_size for path in sources) / 1e6
    print(f"standard library: {len(sources):,} Python files, {megabytes:.0f} MB")
    for pattern, regex in (("getaddrinfo", False), ("self", False), (r"def \w+_async\(", True)):

        def find(pattern=pattern, regex=regex):
            return code_search([pattern], CONTEXT, regex=regex).text.partition("\n")[0]

        print(f"search {pattern}: {median_seconds(find):.2f} s, {find()}")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        commands()
        late_read()
        search()

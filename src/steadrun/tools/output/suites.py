"""Go, Cargo, Jest, Vitest and AVA.

Each drops only the lines that it knows to say nothing, such as a test that passed. So an error of
any other form, and all that a test printed, stays.
"""

import re

from steadrun.tools.output.summary import Summary
from steadrun.wording import counted

_LIBRARY_FRAME = r"\s+(?:at|\u276f) .*(?:node_modules/|node:internal|<anonymous>\)).*"


def _sifted(lines: list[str], totals: list[str], failure: str, noise: str) -> Summary | None:
    if not totals:
        return None
    failures = list(dict.fromkeys(it.strip() for it in lines if re.fullmatch(failure, it)))
    kept = [it for it in lines if it.strip() and not re.fullmatch(noise, it)]
    # The failures stand above only if their reports might not all fit.
    heading = failures if len(failures) > 1 else []
    return Summary([*totals, *heading], kept, failed=bool(failures))


def _found(pattern: str, lines: list[str]) -> list[str]:
    return [" ".join(line.split()) for line in lines if re.fullmatch(pattern, line)]


def go(lines: list[str]) -> Summary | None:
    passed = len(_found(passing := r"ok  \t\S+\t(?:[\d.]+s|\(cached\))", lines))
    failed = len(_found(failing := r"FAIL\t\S+\s.*", lines))
    totals = [f"Packages: {failed} failed, {passed} passed"] if passed or failed else []
    noise = rf"{passing}|\?\s+\S+\s\[no test files\]|FAIL|PASS"
    reports, printed, in_report = list[str](), list[str](), False
    panicked = False
    for line in lines:  # The reports come first, or what passing tests print would crowd them out.
        in_report = bool(re.match(r"--- FAIL|FAIL\t|panic: |# |\S+\.go:\d+", line)) or (
            in_report and line[:1] in " \t"
        )
        panicked = (panicked or line.startswith("panic: ")) and not line.startswith("FAIL")
        (reports if in_report or panicked else printed).append(line)
    return _sifted([*reports, *printed], totals, rf"\s*--- FAIL: .*|{failing}", noise)


def cargo_test(lines: list[str]) -> Summary | None:
    result = r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored;.*"
    counts = [found.groups() for line in lines if (found := re.fullmatch(result, line))]
    if not counts:
        return None
    passed, failed, ignored = (sum(map(int, column)) for column in zip(*counts, strict=True))
    totals = [f"{failed} failed, {passed} passed, {ignored} ignored"]
    noise = (
        rf"{result}|{_CARGO_PROGRESS}|running \d+ tests?|test .* \.\.\. ok|failures:"
        r"|note: run with `RUST_BACKTRACE.*"
    )
    # The compiler's warnings go last.
    start = next((n for n, line in enumerate(lines) if line.startswith("running ")), 0)
    return _sifted([*lines[start:], *lines[:start]], totals, r"test .* \.\.\. FAILED", noise)


_CARGO_PROGRESS = r" +(?:Compiling|Checking|Finished|Running|Doc-tests|Download\w+|Locking) .*"


def cargo_build(lines: list[str]) -> Summary | None:
    """The compiler's own layout is kept, since its notes are what mends the error."""
    own = [
        line
        for line in lines
        if not re.match(
            r"error: could not compile|.* generated \d+ warn|warning: build failed", line
        )
    ]
    errors, warnings = (_found(rf"{kind}(?:\[\w+\])?: .*", own) for kind in ("error", "warning"))
    totals = [f"{counted(len(errors), 'error')}, {counted(len(warnings), 'warning')}"]
    return _sifted(
        lines,
        totals * bool(errors or warnings),
        r"error(?:\[\w+\])?: .*",
        rf"{_CARGO_PROGRESS}| +\|",
    )


def jest(lines: list[str]) -> Summary | None:
    totals = r"(?:Test Suites|Tests): +.*\d+ total"
    noise = (
        rf"{totals}|PASS \S+.*|\s+\u2713 .*|{_LIBRARY_FRAME}|Snapshots: +0 total|Time: .*"
        r"|Ran all test suites.*|\s+\d+ \|.*"
    )
    return _sifted(lines, _found(totals, lines), r"  \u25cf (?!Console$).*", noise)


def vitest(lines: list[str]) -> Summary | None:
    totals = r" +(?:Test Files|Tests|Errors)  .*(?:\(\d+\)|errors?|no tests)"
    noise = (
        rf"{totals}|\s+\u2713 .*|{_LIBRARY_FRAME}| RUN .*| +(?:Start at|Duration) .*"
        r"|\u23af+(?:\[\d+/\d+\]\u23af)?"
    )
    return _sifted(lines, _found(totals, lines), r" FAIL .*", noise)


def ava(lines: list[str]) -> Summary | None:
    totals = (
        r"  \d+ (?:tests? (?:passed|failed|skipped|todo)|uncaught exceptions?|unhandled rej\w+)"
    )
    noise = rf"{totals}|  \u2714 .*|  \u2500"
    return _sifted(lines, _found(totals, lines), r"  \u2718 .*", noise)

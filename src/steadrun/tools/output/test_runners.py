"""Test runs: the totals, each failure with its message, and then where each failed."""

import re
from collections.abc import Iterator

from steadrun.tools.output.summary import Summary

MESSAGE_CHARACTERS = 160

_TOTALS = re.compile(r"=* ?(\d+ \w+.* in [\d.]+s.*?) ?=*")
_LOCATION = re.compile(r"\S+:\d+:( |$)")


def pytest(lines: list[str]) -> Summary | None:
    ends = [at for at, line in enumerate(lines) if _TOTALS.fullmatch(line)]
    # More than one run, or another program after it, is more than this can speak for.
    if len(ends) != 1 or any(lines[ends[0] + 1 :]) or "collected in" in lines[ends[0]]:
        return None
    totals, section = lines[ends[0]].strip("= "), ""
    failures: list[str] = []
    notes: list[str] = []
    reports: list[list[str]] = []
    for line in lines:
        if title := re.fullmatch(r"=+ (.+?) =+", line):
            section = title[1]
        elif line.startswith(("!!!", "INTERNALERROR", "ERROR: ", "FAIL ")):
            notes.append(line.strip("! "))
        elif section == "short test summary info":
            if line.startswith(("FAILED", "ERROR", "SUBFAILED")):
                name, dash, message = line.partition(" - ")
                failures.append(name + dash + _brief(message))
        elif section in ("FAILURES", "ERRORS"):
            if test := re.fullmatch(r"_+ (.*[^_ ].*) _+", line):
                reports.append([f"{test[1]}:"])
            elif reports:
                reports[-1].append(line)
            else:
                return None
    if len(failures) < sum(map(int, re.findall(r"(\d+) (?:failed|error)", totals))):
        return None  # Options have turned the list off, and only the whole text names them all.
    details = [line for report in reports for line in _without_source(report)]
    briefest = [totals, *_names(failures)]
    return Summary([totals, *notes, *failures], details, briefest, bool(failures or notes))


def _without_source(report: list[str]) -> Iterator[str]:
    """Keep a failure's errors, places and output, and all of one that is laid out another way."""
    yield report[0]
    keep_all = not any(line.startswith("E ") for line in report)
    for line in report[1:]:
        keep_all = keep_all or bool(re.match(r"-+ Captured ", line))
        if line.strip() and (keep_all or line.startswith(("E ", ">")) or _LOCATION.match(line)):
            # Indented, so that nothing which a test printed passes for a line of the summary.
            yield "  " + (
                line.strip("- ") if line.startswith("---") and "Captured" in line else line
            )


def _brief(message: str) -> str:
    return message if len(message) <= MESSAGE_CHARACTERS else f"{message[:MESSAGE_CHARACTERS]}…"


def _names(failures: list[str]) -> list[str]:
    """Each file once, with the tests that failed in it."""
    files: dict[str, list[str]] = {}
    for failure in failures:
        file, _, test = failure.partition(" - ")[0].partition("::")
        files.setdefault(file, []).append(test)
    return [f"{file}: {', '.join(tests)}".removesuffix(": ") for file, tests in files.items()]


def unittest(lines: list[str]) -> Summary | None:
    ran = [at for at, line in enumerate(lines) if re.match(r"Ran \d+ tests? in ", line)]
    if len(ran) != 1:
        return None
    failures: list[str] = []
    details: list[str] = []
    needs_message = False
    for line in lines[: ran[0]]:
        if line.startswith(("FAIL: ", "ERROR: ", "UNEXPECTED SUCCESS: ")):
            failures.append(line)
            details.append(f"{line.split()[1]}:")
            needs_message = True
        elif not failures and line.strip(".EFsxu=-") and " ... " not in line:
            details.append(line)  # What the tests printed.
        elif failures and line and not line.startswith(("---", "===", "Traceback")):
            details.append(line)
            if needs_message and not line.startswith(" "):
                failures[-1] += f" - {_brief(line)}"
                needs_message = False
    totals = " ".join(filter(None, lines[ran[0] :]))
    return Summary([totals, *failures], details, failed=bool(failures))


def tap(lines: list[str]) -> Summary | None:
    """The Test Anything Protocol, as `node --test` prints it."""
    totals = [line[2:] for line in lines if re.fullmatch(r"# (tests|pass|fail) \d+", line)]
    if len(totals) != 3:
        return None
    failures, details, failing = [], [], False
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        text = line.strip()
        if result := re.match(r"(not )?ok \d+ - (.*)", text):
            failing = bool(result[1])
            failures += [f"FAILED {result[2]}"] if failing else []
            details += [f"{result[2]}:"] if failing else []
        elif failing and text.startswith("error: "):
            message = following.strip() if text == "error: |-" else text.removeprefix("error: ")
            failures[-1] += f" - {_brief(message)}"
        elif failing and text.startswith(("location:", "expected:", "actual:")):
            details.append(f"  {text}")
        elif text.startswith("# ") and not re.match(r"# (Subtest: |\w+ [\d.]+$)", text):
            details.append(
                text
            )  # What a file printed, such as the error that kept it from loading.
    # Whatever surrounds the report belongs to another program of the same script.
    end = max(at for at, line in enumerate(lines) if line.startswith("# "))
    start = next(
        at for at, line in enumerate(lines) if line.startswith(("TAP ", "# ", "ok ", "not ok "))
    )
    others = [line for line in (*lines[:start], *lines[end + 1 :]) if line and line[0] != ">"]
    return Summary([", ".join(totals), *failures, *others], details, failed=bool(failures))

"""Test runs: the totals, each failure with its message, and then where each failed."""

import re

from steadrun.tools.output.summary import Summary

MESSAGE_CHARACTERS = 160

_TOTALS = re.compile(r"=* ?(\d+ \w+.* in [\d.]+s.*?) ?=*")
_LOCATION = re.compile(r"\S+:\d+:( |$)")


def pytest(lines: list[str]) -> Summary | None:
    totals = next(filter(None, map(_TOTALS.fullmatch, reversed(lines))), None)
    if totals is None:
        return None
    section, captured = "", False
    failures: list[str] = []
    notes: list[str] = []
    details: list[str] = []
    for line in lines:
        if title := re.fullmatch(r"=+ (.+?) =+", line):
            section, captured = title[1], False
        elif line.startswith(("!!!", "INTERNALERROR", "ERROR: ", "FAIL ")):
            notes.append(line.strip("! "))
        elif section == "short test summary info":
            if line.startswith(("FAILED", "ERROR", "SUBFAILED")):
                name, dash, message = line.partition(" - ")
                failures.append(name + dash + message[:MESSAGE_CHARACTERS])
        elif section in ("FAILURES", "ERRORS"):
            if test := re.fullmatch(r"_+ (.*[^_ ].*) _+", line):
                details.append(f"{test[1]}:")
                captured = False
            elif re.match(r"-+ Captured ", line):
                captured = True
            elif not captured and (line.startswith(("E ", ">")) or _LOCATION.match(line)):
                details.append("  " + " ".join(line.split()))
    if len(failures) < sum(map(int, re.findall(r"(\d+) (?:failed|error)", totals[1]))):
        return None  # Options have turned the list off, and only the whole text names them all.
    return Summary([totals[1], *notes, *failures], details, [totals[1], *_names(failures)])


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
        elif failures and line and not line.startswith(("---", "===", "Traceback")):
            details.append(line)
            if needs_message and not line.startswith(" "):
                failures[-1] += f" - {line[:MESSAGE_CHARACTERS]}"
                needs_message = False
    return Summary([" ".join(filter(None, lines[ran[0] :])), *failures], details)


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
            failures[-1] += f" - {message[:MESSAGE_CHARACTERS]}"
        elif failing and text.startswith(("location:", "expected:", "actual:")):
            details.append(f"  {text}")
        elif text.startswith("# ") and not re.match(r"# (Subtest: |\w+ [\d.]+$)", text):
            details.append(
                text
            )  # What a file printed, such as the error that kept it from loading.
    # Whatever follows the report belongs to another program of the same script.
    end = max(at for at, line in enumerate(lines) if line.startswith("# "))
    return Summary([", ".join(totals), *failures, *filter(None, lines[end + 1 :])], details)

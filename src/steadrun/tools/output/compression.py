"""From a command's output to what the model is shown."""

import logging
import re

from steadrun.tools.context import ToolContext
from steadrun.tools.output import git, installs, linters, listings, suites, test_runners
from steadrun.tools.output.cleaning import folded, plain
from steadrun.tools.output.fitting import bounded, clip, pointer, room_in
from steadrun.tools.output.summary import Parser, Summary
from steadrun.tools.results import ToolOutput

MAX_PARSED_LINE = 1000

_TESTS = (
    test_runners.pytest,
    test_runners.unittest,
    test_runners.tap,
    suites.jest,
    suites.vitest,
    suites.ava,
)
_PARSERS: dict[str, tuple[Parser, ...]] = {
    r"git status": (git.status,),
    r"git (diff|show)": (git.diff,),
    r"git log": (git.log,),
    r"pytest|unittest|jest|vitest|ava|node --test|(npm|pnpm|yarn) (run )?test": _TESTS,
    r"go test": (suites.go,),
    r"cargo test": (suites.cargo_test, suites.cargo_build),
    r"cargo (build|check|clippy)": (suites.cargo_build,),
    r"ruff check|mypy|flake8|tsc|eslint|(npm|pnpm|yarn) run (lint|typecheck)": (
        linters.diagnostics,
        linters.eslint,
    ),
    r"grep|rg": (listings.matches,),
    r"find|git ls-files": (listings.tree,),
    r"ls": (listings.recursive_ls,),
    r"(python[\d.]* -m )?pip[\d.]* install": (installs.pip,),
    r"npm (install|i|ci|add)": (installs.npm,),
}

_ASKS_FOR_MORE = re.compile(
    r"\b(?:pytest|unittest|test)\b.* (?:-[a-z]*[sl][a-z]*|-r\w+|-vv+|-W\S*"
    r"|--(?:capture|co\b|collect|doctest|durations|fixtures|full-trace|locals|log|markers|setup|showlocals"
    r"|tb=native)\S*)(?: |$)"
    r"|^(?:go|cargo|jest|vitest|ava|npm|pnpm|yarn)\b.* --?(?:v+|verbose|list\w*|json|bench|cover\w*"
    r"|no-?capture|show-output|reporters?|message-format|format)(?:[ =]|$)"
    r"|^git (?:diff|show)\b.* (?:-U|--unified|-W|--function-context)"
    r"|^git log\b.* --(?:pretty|format|date|decorate)"
)
"""Options whose very point is output that a summary drops."""

log = logging.getLogger(__name__)


def compress(words: list[str], output: str, heading: str, context: ToolContext) -> ToolOutput:
    """`words` is the command, or empty if its output should only be cleaned.

    `heading` says how it failed, if it did. When a summary might mislead, the text stays.
    """
    whole, remedy = context._scrub.text(plain(output)), pointer(context)
    text, room = folded(whole), room_in(context) - len(heading) - 1
    summary = _summary(" ".join(words), whole)
    if summary and (summary.failed or not heading):
        footer = f"[summary; in full: {remedy}]" if "meta_output" in remedy else "[summary]"
        short = f"{_within(summary, room - len(footer) - 1, remedy)}\n{footer}"
        text = short if len(short) < len(text) else text
    text = clip(text, room, remedy)
    shown = "\n".join(filter(None, [heading, text])) or "(no output)"
    return ToolOutput(shown, full=None if text == whole else bounded(whole))


def _summary(command: str, output: str) -> Summary | None:
    if _ASKS_FOR_MORE.search(command):
        return None
    parsers = (found for name, found in _PARSERS.items() if re.match(f"(?:{name})( |$)", command))
    for parser in next(parsers, ()):
        lines = output.split("\n")
        try:
            if summary := parser([_shortened(line) for line in lines]):
                return summary
        except Exception:  # The command did run, and its output must reach the model.
            log.debug("the output of %s could not be parsed", command, exc_info=True)
    return None


def _shortened(line: str) -> str:
    return line if len(line) <= MAX_PARSED_LINE else line[:MAX_PARSED_LINE] + "…"


def _within(summary: Summary, room: int, remedy: str) -> str:
    text = "\n".join(summary.essentials)
    if len(text) > room:
        return clip("\n".join(summary.briefest) or text, room, remedy)
    for shown, line in enumerate(summary.details):
        notice = f"\n[{len(summary.details) - shown} more lines]"
        if len(text) + len(line) + 1 + len(notice) > room:
            return text + notice if len(text + notice) <= room else text
        text += f"\n{line}"
    return text

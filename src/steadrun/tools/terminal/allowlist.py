"""Commands that run without approval: those that look at the project, and those that check it."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

Purpose = Literal["inspect", "check"]
"""A check runs the project's own code, and writes its caches."""

_NEVER = (
    "--fix --fix-only --unsafe-fixes --write --in-place --output --output-file --update "
    "--update-snapshots --updateSnapshot --snapshot-update"
)
_LOCAL_PROGRAM = re.compile(r"(?:\./)?(?:\.?venv/bin|node_modules/\.bin)/([\w.-]+)")


@dataclass(frozen=True)
class Rule:
    purpose: Purpose
    options: str = ""
    """Those that write, run another program, follow links or never end."""
    letters: str = ""
    """The same, for short options, which may be bundled."""
    needs: str = ""
    """Options of which one must be there, or the command would write."""

    def allows(self, arguments: list[str]) -> bool:
        names = [argument.partition("=")[0] for argument in arguments]
        barred = f"{_NEVER} {self.options}".split()
        for name in names:
            # Many programs take the beginning of a long option for all of it.
            begun = name.startswith("--") and len(name) > 2 and name not in _WHOLE_OPTIONS
            if any(option == name or (begun and option.startswith(name)) for option in barred):
                return False
            if (bundle := re.match(r"-(\w+)", name)) and set(bundle[1]) & set(self.letters):
                return False
        return not self.needs or any(name in self.needs.split() for name in names)


_WHOLE_OPTIONS = frozenset({"--files", "--file", "--text", "--no-ignore-case"})
_GIT = Rule("inspect", "--ext-diff --textconv --no-index --show-signature")
_PYTEST = Rule(
    "check", "--basetemp --junitxml --junit-xml --log-file --debug --pastebin --pdb --trace"
)
_SCRIPT = Rule("check", "--script-shell --prefix --global --watch", "ugw")
_GO = Rule("check", "-exec -toolexec -vettool -o -c -fix -coverprofile -update")

RULES: dict[str, Rule] = {
    "ls": Rule("inspect", "--dereference", "L"),
    "cat": Rule("inspect"),
    "head": Rule("inspect"),
    "tail": Rule("inspect", "--follow", "fF"),
    "wc": Rule("inspect", "--files0-from"),
    "pwd": Rule("inspect"),
    "echo": Rule("inspect"),
    "grep": Rule("inspect", "--dereference-recursive", "R"),
    "rg": Rule("inspect", "--pre --hostname-bin --follow --search-zip", "Lz"),
    "find": Rule(
        "inspect",
        "-delete -exec -execdir -ok -okdir -fprint -fprint0 -fprintf -fls -L -follow -files0-from",
    ),
    **{
        f"git {action}": _GIT
        for action in ("log", "blame", "diff", "status", "show", "rev-parse", "ls-files")
    },
    "pytest": _PYTEST,
    "unittest": Rule("check"),
    "mypy": Rule("check", "--install-types --junit-xml --cache-dir"),
    "pyright": Rule("check", "--createstub --watch", "w"),
    "flake8": Rule("check"),
    "ruff check": Rule("check", "--add-noqa --watch --config", "ow"),
    "ruff format": Rule("check", needs="--check --diff"),
    "eslint": Rule("check", "--init --suppress-all --prune-suppressions", "o"),
    "tsc": Rule("check", "--init --build --watch -b -w -i", needs="--noEmit"),
    "jest": Rule("check", "--watch --watchAll --init --outputFile", "u"),
    "vitest run": Rule("check", "--watch --outputFile --ui", "uw"),
    "go test": _GO,
    "go vet": _GO,
    **{f"cargo {action}": Rule("check", "--config") for action in ("test", "check", "clippy")},
    **{
        f"{manager} {script}": _SCRIPT
        for manager in ("npm", "pnpm", "yarn")
        for script in ("test", "run test", "run lint", "run typecheck")
    },
}
_LAUNCHERS = ("uv run", "poetry run", "pdm run", "uvx", "npx", "npm exec", "pnpm exec", "bunx")
_LAUNCHERS_VALUES = ("--with", "--extra", "--group", "--python", "--project", "--package", "-p")
_MODULES = frozenset({"pytest", "unittest", "mypy", "ruff", "flake8", "pyright"})


def canonical(words: list[str]) -> list[str]:
    """Drop what only says how the program is reached: `.venv/bin/python -m pytest` is `pytest`."""
    first, *rest = words
    if local := _LOCAL_PROGRAM.fullmatch(first):
        first = local[1]
    if re.fullmatch(r"python[\d.]*", first) and rest[:1] == ["-m"] and _MODULES & set(rest[1:2]):
        return rest[1:]
    return [first, *(rest[1:] if (first, *rest[:1]) == ("git", "--no-pager") else rest)]


def behind_launchers(words: list[str]) -> list[str]:
    """The command whose output this is: `uv run --frozen pytest` prints what `pytest` does."""
    for launcher in map(str.split, _LAUNCHERS):
        if words[: len(launcher)] == launcher:
            rest = words[len(launcher) :]
            while rest and rest[0].startswith("-"):
                rest = rest[2 if rest[0] in _LAUNCHERS_VALUES else 1 :]
            words = rest or words
    return canonical([PurePath(words[0]).name, *words[1:]])


def purpose_of(words: list[str]) -> Purpose | None:
    """Return None for a command that needs approval."""
    plain = canonical(words)
    for length in (3, 2, 1):
        name = plain[:length]
        rule = RULES.get(" ".join(name))
        if rule and not any(" " in word for word in name):
            in_place = rule.purpose == "check" and "-i" in plain
            return rule.purpose if rule.allows(plain[length:]) and not in_place else None
    return None

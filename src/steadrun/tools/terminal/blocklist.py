"""Commands that never run, whoever approves them.

This catches a model's mistakes. A program can do anything that these do, so what holds against
intent is the approval and the sandbox.
"""

import re
from collections.abc import Iterator
from pathlib import PurePath

from steadrun.tools.results import ToolError
from steadrun.tools.terminal.syntax import Command, parse

BLOCKED = frozenset(
    "sudo su doas dd mkfs shutdown reboot halt poweroff passwd killall pkill eval".split()  # noqa: SIM905
)
SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "fish"})
DOWNLOADERS = frozenset({"curl", "wget"})

_INTERPRETER = re.compile(r"python[\d.]*|perl|ruby|node")
_WRAPPER = re.compile(
    r"env|xargs|nohup|time|timeout|nice|command|builtin|exec|setsid|stdbuf|busybox|watch"
    r"|if|then|else|elif|while|until|do|!|\{"
)
_WRAPPERS_OWN = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?|\{\}", re.DOTALL)
_TAKES_A_VALUE = frozenset({"-u", "-s", "-I", "-C", "-d", "--signal", "--unset"})
_FORK_BOMB = re.compile(r"(?<![\w:])([\w:]+)\s*\(\s*\)\s*\{\s*\1\s*[|&]\s*\1")


def commands_in(text: str) -> Iterator[Command]:
    """Yield every command of a line, with those inside `sh -c`, `env`, `xargs` and `find -exec`."""
    if _FORK_BOMB.search(text):
        raise _blocked("a fork bomb")
    for command in parse(text).commands:
        yield from _unwrapped(command)


def _unwrapped(command: Command) -> Iterator[Command]:
    words, wrapped = command.words, False
    while words:
        first = words[0].text
        if wrapped and first in _TAKES_A_VALUE:
            words = words[2:]
        elif _WRAPPER.fullmatch(PurePath(first).name) or _WRAPPERS_OWN.fullmatch(first):
            words, wrapped = words[1:], True
        else:
            break
    inner = Command(words, command.files, command.piped, command.substituted)
    texts = [word.text for word in words]
    for at, text in enumerate(texts[:-1]):
        if program_of(inner) in SHELLS and re.fullmatch(r"-[a-z]*c[a-z]*", text):
            inner.words = words[: at + 1]
            yield inner
            yield from commands_in(texts[at + 1])
            return
        if program_of(inner) == "find" and text in ("-exec", "-execdir", "-ok", "-okdir"):
            inner.words = words[:at]
            yield inner
            yield from _unwrapped(Command(words[at + 1 :]))
            return
    yield inner


def program_of(command: Command) -> str:
    return PurePath(command.words[0].text).name.lower() if command.words else ""


def refuse_blocked(commands: list[Command]) -> None:
    downloading = after_shell = False
    for command in commands:
        program, arguments = program_of(command), [word.text for word in command.words[1:]]
        if program in BLOCKED or program.startswith("mkfs."):
            raise _blocked(program)
        if (
            program == "rm"
            and _has(arguments, "rR", "--recursive")
            and _has(arguments, "f", "--force")
        ):
            raise _blocked("forced recursive removal")
        runs_input = program in SHELLS or (
            bool(_INTERPRETER.fullmatch(program)) and arguments[:1] in ([], ["-"])
        )
        piped_in = downloading and command.piped and runs_input
        if piped_in or (after_shell and command.substituted and program in DOWNLOADERS):
            raise _blocked("running a download")
        downloading = program in DOWNLOADERS or (downloading and command.piped)
        after_shell = runs_input or (program == "source") or _is_dot(command)


def _is_dot(command: Command) -> bool:
    return [word.text for word in command.words[:1]] == ["."]


def _has(arguments: list[str], letters: str, long: str) -> bool:
    """GNU programs take any unambiguous beginning of a long option."""
    return any(
        re.fullmatch(rf"-[a-zA-Z]*[{letters}][a-zA-Z]*", a) or (len(a) > 2 and long.startswith(a))
        for a in arguments
    )


def _blocked(what: str) -> ToolError:
    return ToolError(f"{what} is never allowed, even with approval.", "permission-denied")

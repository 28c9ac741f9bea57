"""The verdict on a command line: refused, run at once, or run once a person approves."""

import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from steadrun.tools.project import PROTECTED_FOLDERS, Project
from steadrun.tools.results import ToolError
from steadrun.tools.terminal.allowlist import Purpose, purpose_of
from steadrun.tools.terminal.arguments import check_paths, expand, pattern_may_be_a_path
from steadrun.tools.terminal.blocklist import commands_in, refuse_blocked
from steadrun.tools.terminal.syntax import Command, parse, plain_pieces

MAX_COMMAND_CHARACTERS = 16_000


@dataclass(frozen=True)
class CommandRuling:
    argv: list[str]
    cwd: Path
    purpose: Purpose | None
    """None if the command needs approval."""
    words: list[str]
    """The command whose output this will be, or nothing for a line of several."""
    allowed: bool = False
    """The user's patterns cover it."""


def judge(
    command: str, cwd: str | None, project: Project, allowed: Sequence[str] = ()
) -> CommandRuling:
    """Raise ToolError for a command that must not run."""
    if "\0" in command or len(command) > MAX_COMMAND_CHARACTERS:
        raise ToolError(f"a command has no NUL and at most {MAX_COMMAND_CHARACTERS:,} characters.")
    folder, line = project.folder(cwd or "."), parse(command)
    if not line.commands:
        raise ToolError("the command is empty.")
    commands = list(commands_in(command))
    refuse_blocked(commands)
    check_paths(commands, project, folder)
    words = []
    if line.plain:
        words = [text for word in line.commands[0].words for text in expand(word, folder)]
        if purpose := _purpose(commands[0], words, project, folder):
            is_allowed = bool(allowed and _if_allowed(command, allowed, project, folder))
            return CommandRuling(_discreet(words), folder, purpose, words, is_allowed)
    shell = "bash" if shutil.which("bash") else "sh"
    if allowed and (rebuilt := _if_allowed(command, allowed, project, folder)):
        return CommandRuling([shell, "-c", rebuilt], folder, None, words, allowed=True)
    return CommandRuling([shell, "-c", command.replace("\r\n", "\n")], folder, None, words)


def _purpose(command: Command, words: list[str], project: Project, cwd: Path) -> Purpose | None:
    purpose = purpose_of(words)
    return None if purpose and pattern_may_be_a_path(command, project, cwd) else purpose


def _if_allowed(command: str, allowed: Sequence[str], project: Project, cwd: Path) -> str | None:
    """Each piece must be allowed, or only inspect. The shell gets the very words that matched."""
    patterns = (".*".join(map(re.escape, " ".join(it.split()).split("*"))) for it in allowed)
    covers, rebuilt, any_matched = re.compile("|".join(patterns)).fullmatch, [], False
    for piece, joint in plain_pieces(command) or ():
        words = [text for word in piece.words for text in expand(word, cwd)]
        # With its quotes, so that no one word passes for several.
        if covers(shlex.join(words)):
            any_matched = True
        elif _purpose(piece, words, project, cwd) == "inspect":
            words = _discreet(words)
        else:
            return None
        rebuilt += [shlex.join(words), joint]
    return " ".join(rebuilt) if any_matched else None


def _discreet(words: list[str]) -> list[str]:
    """Keep a recursive search out of protected files, with or without a sandbox to hide them."""
    secrets = [".[eE][nN][vV]", ".[eE][nN][vV].*"]
    if words[0] == "grep":
        options = [f"--exclude={name}" for name in secrets]
        options += [f"--exclude-dir={name}" for name in PROTECTED_FOLDERS]
    elif words[0] == "rg":
        options = [f"--glob=!{name}" for name in (*secrets, *PROTECTED_FOLDERS)]
    else:
        return words
    # Last, since a later option overrides an earlier; and the first of them twice, since a
    # dangling `-e` would take it for its value.
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], options[0], *options, *words[end:]]

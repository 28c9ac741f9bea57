"""Holding a command's arguments to the project's path rules."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from steadrun.tools.project import PROTECTED_FOLDERS, Project
from steadrun.tools.results import ToolError
from steadrun.tools.terminal.blocklist import program_of
from steadrun.tools.terminal.syntax import Command, Word

MAX_GLOB_MATCHES = 2000
HARMLESS = frozenset({"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"})

_SEARCH_VALUES = r"-[ABCm]|--(include|exclude|exclude-dir|regexp|glob|iglob)"
_TEXT_OPTIONS = {
    "grep": re.compile(rf"-e|{_SEARCH_VALUES}"),
    "rg": re.compile(rf"-[egtT]|{_SEARCH_VALUES}"),
    "find": re.compile(r"-i?(name|path|wholename|regex)"),
    **dict.fromkeys(("cut", "awk", "sort"), re.compile(r"-[dFt]/")),
    "git": re.compile(r"--(message|grep|author|format|pretty)"),
}
"""Options whose value is a pattern or a message, and is never opened."""


def expand(word: Word, cwd: Path) -> list[str]:
    if not word.is_glob or word.text.startswith("-"):
        return [word.text]
    matches = list(islice(glob.iglob(word.pattern, root_dir=cwd), MAX_GLOB_MATCHES + 1))
    if len(matches) > MAX_GLOB_MATCHES:
        raise ToolError(f"{word.text} matches over {MAX_GLOB_MATCHES} files.")
    # A file called "--fix" must not turn into an option.
    return [f"./{m}" if m.startswith("-") else m for m in sorted(matches)] or [word.text]


def check_paths(commands: list[Command], project: Project, cwd: Path) -> None:
    for command in commands:
        program = program_of(command)
        for word in (*_operands(program, command.words[1:]), *command.files):
            for path in _paths_in(word.text):
                project.resolve(path, cwd)
        for word in command.words[1:]:
            if word.is_glob and not word.text.startswith("-"):
                _check_glob(word, project, cwd)
        if program == "cd" and command.words[1:]:
            cwd = project.resolve(command.words[-1].text, cwd)


def pattern_may_be_a_path(command: Command, project: Project, cwd: Path) -> bool:
    """Which word of a search is its pattern depends on every option, and so can be mistaken."""
    if program_of(command) not in ("grep", "rg"):
        return False
    for word in command.words[1:]:
        try:
            project.resolve(word.text, cwd)
        except ToolError:
            is_exclusion = word.text in PROTECTED_FOLDERS and program_of(command) == "grep"
            if os.path.exists(cwd / word.text) and word.text not in HARMLESS and not is_exclusion:
                return True
    return False


def _check_glob(word: Word, project: Project, cwd: Path) -> None:
    # The pattern first, so that no search of the disk begins outside the project.
    for path in _paths_in(word.text):
        project.resolve(path, cwd)
    for match in expand(word, cwd):
        if match not in (word.text, "node_modules"):  # Or `ls *` would be refused.
            project.resolve(match, cwd)


def _operands(program: str, words: list[Word]) -> Iterator[Word]:
    """The arguments that could name a file."""
    if program in ("echo", "printf", "tr"):
        return
    options = _TEXT_OPTIONS.get(program)
    texts = [word.text for word in words]
    # With any of these, the first operand may be a file instead of the pattern.
    pattern_is_next = program in ("grep", "rg") and not any(
        re.match(r"-[a-zA-Z]*[ef]|--(reg|file)", text) for text in texts
    )
    is_value = ended = False
    for word in words:
        name, equals, _ = word.text.partition("=")
        is_message = texts[0] == "commit" and name in ("-m", "-am")
        if is_value:
            is_value = False
        elif not ended and options and (options.fullmatch(name) or is_message):
            is_value = not equals and not name.endswith("/")
        elif pattern_is_next and (ended or not word.text.startswith("-")):
            pattern_is_next = False
        else:
            ended = ended or word.text == "--"
            yield word


def _paths_in(argument: str) -> Iterator[str]:
    """The argument, and the paths inside `--file=PATH`, `-fPATH`, `@PATH` and `HEAD:PATH`."""
    argument = re.sub(r"^\$(HOME\b|\{HOME\})", "~", argument)
    pieces = [argument]
    if not re.search(r"\s|://", argument):
        pieces += re.split(r"[=:@]", argument)
    if bundle := re.match(r"-[a-zA-Z]{1,12}", argument):
        pieces += (argument[at:] for at in range(2, bundle.end() + 1))
    for piece in dict.fromkeys(pieces):
        if piece and piece not in HARMLESS and len(piece) < 4000 and not _is_text(piece):
            yield piece


def _is_text(piece: str) -> bool:
    """sed's `/todo/d` and a route such as `/api/users` lead nowhere on this machine."""
    top = re.match(r"/+([^/]+)/", piece)
    if "/.." in piece:
        return False
    return bool(top and not glob.has_magic(top[1]) and not os.path.lexists(f"/{top[1]}"))

"""As much of the shell's syntax as it takes to judge a command line.

A line is `plain` only if all of it is understood. Such a line runs without a shell, from the very
words that were judged, so no difference between this reading and a shell's can matter to it.
"""

import glob
import re
from dataclasses import dataclass, field

from steadrun.tools.results import ToolError

_TOKEN = re.compile(
    r"""(?P<space>[ \t]+|\\\n)
    |(?P<document><<-?[ \t]*(?P<quote>['"]?)(?P<mark>\w+)(?P=quote))
    |(?P<redirect>&>>?|\d*(?:<<<|>>|[<>]&|>\||[<>])(?!\())
    |(?P<operator>\|\||&&|\|&|[$<>]\(|[|&;()`\n])
    |'(?P<single>[^']*)'
    |"(?P<double>(?:[^"\\]|\\.)*)"
    |\\(?P<escaped>.)
    |(?P<bare>[^'"\\])""",
    re.VERBOSE | re.DOTALL,
)
_SUBSTITUTION = re.compile(r"\$\(((?:[^()]|\([^()]*\))*)\)|`([^`]*)`")


@dataclass
class Word:
    text: str = ""
    pattern: str = ""
    """The text as a glob, in which whatever was quoted matches only itself."""

    @property
    def is_glob(self) -> bool:
        return self.pattern != glob.escape(self.text)


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    files: list[Word] = field(default_factory=list)
    """What it is redirected from or to."""
    piped: bool = False
    """Whether it reads the output of the command before it."""
    substituted: bool = False
    """Whether its output becomes part of the command before it."""


@dataclass
class Line:
    commands: list[Command]
    plain: bool
    """One command, with no operator, redirection, variable or substitution."""


def parse(text: str) -> Line:
    text = text.replace("\r\n", "\n").strip()
    commands, inner = [Command()], list[Command]()
    word: Word | None = None
    plain, redirected, marks, at = True, False, list[str](), 0
    while at < len(text):
        if not (token := _TOKEN.match(text, at)):
            raise ToolError("the command has an unclosed quote, or ends in a backslash.")
        at, kind = token.end(), token.lastgroup
        if word is None and token[0] == "#":
            at += len(text[at:].partition("\n")[0])
        elif kind in ("space", "document", "redirect", "operator"):
            word, plain = None, plain and kind == "space"
            redirected = kind == "redirect" or (redirected and kind == "space")
            if kind == "document":
                marks.append(token["mark"])
            elif kind == "operator":
                opens = token[0] in ("$(", "<(", "`")
                commands.append(Command(piped=token[0] in ("|", "|&"), substituted=opens))
                while marks and token[0] == "\n":
                    at = _after_document(text, at, marks.pop(0))
        else:
            piece = token[str(kind)]
            if kind == "double":
                live = re.sub(r"\\.", "", piece, flags=re.DOTALL)
                plain = plain and not re.search(r"`|\$[\w({@*#?!$-]", live)
                inner += _substitutions(live)
                piece = re.sub(r'\\([$`"\\])', r"\1", piece)
            elif kind == "bare" and _expands(piece, text[at:], word is None):
                plain = False
            if word is None:
                (commands[-1].files if redirected else commands[-1].words).append(word := Word())
                redirected = False
            word.text += piece
            word.pattern += piece if kind == "bare" else glob.escape(piece)
    return Line(
        [command for command in (*commands, *inner) if command.words or command.files], plain
    )


def plain_pieces(text: str) -> list[tuple[Command, str]] | None:
    """Split at `|`, `&&`, `||` and `;`, each of which is returned with the command before it.

    None if any piece is not plain. `2>&1` passes, and becomes part of the joint.
    """
    text, pieces, piece, joint, at = text.strip(), [], "", "", 0
    while at < len(text) and (token := _TOKEN.match(text, at)):
        at = token.end()
        if text.startswith("2>&1", token.start()) and not piece[-1:].strip():
            at, joint = token.start() + 4, "2>&1 "
        elif token.lastgroup == "operator" and token[0] in ("|", "&&", "||", ";"):
            pieces.append((piece, joint + token[0]))
            piece = joint = ""
        elif token[0] == "#" and not piece[-1:].strip():
            return None
        else:
            piece += token[0]
    lines = [(parse(piece), joint) for piece, joint in (*pieces, (piece, joint))]
    if all(line.plain and len(line.commands) == 1 for line, _ in lines):
        return [(line.commands[0], joint) for line, joint in lines]
    return None


def _expands(character: str, rest: str, begins_word: bool) -> bool:
    if character == "{":
        return bool(re.match(r"[^\s}]*?(,|\.\.)", rest[:200]))
    return (character == "$" and bool(rest[:1].strip())) or (character == "~" and begins_word)


def _substitutions(quoted: str) -> list[Command]:
    found = []
    for dollar, ticks in _SUBSTITUTION.findall(quoted):
        for command in parse(dollar or ticks).commands:
            command.substituted = True
            found.append(command)
    return found


def _after_document(text: str, at: int, mark: str) -> int:
    """A here-document is text, not commands."""
    end = re.compile(rf"^\t*{mark}$", re.MULTILINE).search(text, at)
    return end.end() if end else len(text)

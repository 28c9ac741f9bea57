"""The evidence ledger: what a run's tools showed it, each result as E-n.

It holds nothing of its own. An entry is a recorded result, from which keys are already redacted.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from steadrun.events.messages import ToolMessage
from steadrun.projections.past import Past, PastCall

EVIDENCE_TOOLS = ("code_read", "code_search", "code_outline", "graph_query", "terminal_exec")

_HEADING = re.compile(r"(.+) (?:lines \d+-\d+ of \d+|has \d+ lines\. .*)")
_READ_LINE = re.compile(r"(\d+)\|(.*)")
_MATCH = re.compile(r"(\S.*?):(\d+): (.*)")
_NEIGHBOUR = re.compile(r"  (\d+)- (.*)")

Lines = dict[str, dict[int, str]]
"""By path, and then by number."""


def label_of(call_id: str) -> str:
    return f"E-{call_id.removeprefix('c')}"


def labelled(result: ToolMessage) -> ToolMessage:
    if result.is_error or result.tool not in EVIDENCE_TOOLS:
        return result
    return result.model_copy(update={"text": f"[{label_of(result.ref)}] {result.text}"})


@dataclass(frozen=True)
class Evidence:
    call: PastCall

    @property
    def label(self) -> str:
        return label_of(self.call.id)

    @property
    def sha256(self) -> str:
        return sha256(self.call.output.encode()).hexdigest()

    @cached_property
    def lines(self) -> Lines:
        """The lines of files that the model was shown."""
        parse = {"code_read": _read, "code_search": _found}.get(self.call.tool)
        lines: Lines = {}
        for path, number, text in parse(self.call.output.split("\n")) if parse else ():
            lines.setdefault(path, {})[number] = text
        return lines

    @property
    def is_empty(self) -> bool:
        return self.call.output.startswith(("No matches", "No file matches", "Nothing"))


def entries_of(past: Past) -> list[Evidence]:
    """Oldest first."""
    return [Evidence(call) for call in past if call.tool in EVIDENCE_TOOLS and not call.failed][
        ::-1
    ]


def _read(output: Iterable[str]) -> Iterator[tuple[str, int, str]]:
    path = None
    for line in output:
        if path and (numbered := _READ_LINE.fullmatch(line)):
            yield path, int(numbered[1]), numbered[2]
        elif heading := _HEADING.fullmatch(line):
            path = heading[1]


def _found(output: Iterable[str]) -> Iterator[tuple[str, int, str]]:
    """A match names its file. Its neighbours do not, and may come before it."""
    path, last = "", -1
    leading: list[tuple[int, str]] = []
    for line in output:
        if neighbour := _NEIGHBOUR.fullmatch(line):
            if int(neighbour[1]) == last + 1 and not leading:
                yield path, (last := last + 1), neighbour[2]
            else:
                leading.append((int(neighbour[1]), neighbour[2]))
        elif match := _MATCH.fullmatch(line):
            path, last = match[1], int(match[2])
            yield from ((path, number, text) for number, text in [*leading, (last, match[3])])
            leading = []

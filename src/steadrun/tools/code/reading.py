"""What a read shows: numbered lines, an outline, a diff, or that nothing has changed."""

from dataclasses import dataclass
from difflib import unified_diff

from steadrun.projections.files import Sighting, in_view
from steadrun.projections.past import Past
from steadrun.tools.code.outlines import outline
from steadrun.tools.code.source import Source
from steadrun.tools.results import ToolError

LONG_FILE_LINES = 500
HEAD_LINES, TAIL_LINES = 30, 15
MAX_BASE_CHARACTERS = 24_000
FRAME_CHARACTERS = 80


@dataclass(frozen=True)
class Span:
    start: int | None = None
    end: int | None = None
    count: int | None = None


def sighting_of(source: Source, start: int, end: int, since: int | None = None) -> Sighting:
    text = "\n".join(source.lines[start - 1 : end])
    return Sighting(
        fingerprint=source.fingerprint,
        start=start,
        end=end,
        to_the_end=end == len(source.lines),
        text=text if len(text) <= MAX_BASE_CHARACTERS else None,
        since=since,
    )


def read(source: Source, span: Span, past: Past, room: int) -> tuple[str, Sighting]:
    total, no_lines = len(source.lines), Sighting(fingerprint=source.fingerprint)
    if not total:
        return f"{source.name} is empty.", no_lines
    if total > LONG_FILE_LINES and span == Span():
        return _overview(source, room), no_lines
    start, end = span.start or 1, min(span.end or total, total)
    if start > total:
        raise ToolError(f"{source.name} has only {total} lines.")
    if end < start:
        raise ToolError("end_line is before start_line.")
    end = min(end, start + (span.count or total) - 1)

    for seen in in_view(past, source.name):
        if seen.fingerprint == source.fingerprint:
            if seen.start <= start and end <= seen.end:
                return f"{source.name} lines {start}-{end}: unchanged since you saw them.", no_lines
        elif (start, end) == (1, total) and (diff := _diff(seen, source, room)):
            return diff, sighting_of(source, start, end, seen.since)

    lines = _fitting(_numbered(source, start, end), room - len(source.name) - FRAME_CHARACTERS)
    last = start + len(lines) - 1
    rest = [f"[continue with start_line={last + 1}]"] if last < end else []
    text = "\n".join([f"{source.name} lines {start}-{last} of {total}", *lines, *rest])
    return text, sighting_of(source, start, last)


def _numbered(source: Source, start: int, end: int) -> list[str]:
    return [f"{n}|{line}" for n, line in enumerate(source.lines[start - 1 : end], start)]


def _fitting(lines: list[str], room: int) -> list[str]:
    """As many as fit, but at least one."""
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return lines[: max(count, 1)]
    return lines


def _diff(seen: Sighting, source: Source, room: int) -> str | None:
    """A diff serves only a model that knows the whole earlier version, and only if it is short."""
    if seen.text is None or seen.start != 1 or not seen.to_the_end:
        return None
    if len(source.data) > 2 * MAX_BASE_CHARACTERS:
        return None
    changes = list(unified_diff(seen.text.split("\n"), source.lines, lineterm="", n=2))[2:]
    text = "\n".join([f"{source.name} changed since you saw it:", *changes])
    return text if changes and len(text) <= min(room, len(source.data)) else None


def _overview(source: Source, room: int) -> str:
    total = len(source.lines)
    heading = f"{source.name} has {total} lines. Read a part with start_line and end_line."
    if declarations := outline(source):
        text = "\n".join([heading, *map(str, declarations)])
        top_level = (str(d) for d in declarations if d.depth == 1)
        return text if len(text) <= room else "\n".join([heading, *top_level])
    head, tail = _numbered(source, 1, HEAD_LINES), _numbered(source, total - TAIL_LINES + 1, total)
    return "\n".join([heading, *head, "…", *tail])

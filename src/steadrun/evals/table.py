"""A report for the terminal."""

from steadrun.evals import wording
from steadrun.evals.findings import Findings

SHOWN, LINE_CHARACTERS = 20, 240


def table_of(report: Findings) -> str:
    cells = wording.score_lines(report)
    cells.insert(0, [it.upper() for it in wording.HEADINGS[: len(cells[0])]])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
    changes = report.comparison.scores if report.comparison else {}
    worse = [
        f"{it.case}: {name} {it.before:g} to {it.after:g}; {it.diff}"
        for name, change in changes.items()
        for it in change.worse
    ]
    troubles = [
        f"{row.case} ({row.run_id or 'no run'}): {trouble}"
        for row in report.rows
        for trouble in wording.troubles_of(row)
    ]
    short = [
        f"{row.case} ({row.run_id}): {', '.join(found)}; it said: {row.output}"
        for row in report.rows
        if (found := wording.shortfalls_of(row))
    ]
    sections = [
        f"Evaluation {report.id} ({report.name})\n{wording.heading_of(report)}",
        "\n".join(table),
        wording.baseline_note(report),
        _listed("Errors and misses", troubles),
        _listed("Worse than in the baseline", worse),
        _listed("Short of a full score", short),
    ]
    return "\n\n".join(filter(None, sections))


def _listed(title: str, lines: list[str]) -> str:
    shown = [f"  {' '.join(line.split())[:LINE_CHARACTERS]}" for line in lines[:SHOWN]]
    more = [f"  and {len(lines) - SHOWN:,} more, which the other formats hold"] * (
        len(lines) > SHOWN
    )
    return "\n".join([f"{title}:", *shown, *more]) if lines else ""

"""Cases in files: JSON lines, or a table as a spreadsheet saves it."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from steadrun.errors import SetupError
from steadrun.evals.cases import MAX_CASES, Case
from steadrun.inputs import fields_in, json_lines, lines_of, require_within, text_file

TABLES = (".csv", ".tsv")
SEPARATORS = ",;\t|"
_JSON_COLUMNS = ("variables", "tags", "history", "calls", "metadata")


def load_cases(path: str | os.PathLike[str]) -> list[Case]:
    """Fields and columns that a case does not have go to its `metadata`."""
    path = Path(path)
    with text_file(path) as text:
        entries = _rows(text, path) if path.suffix.lower() in TABLES else json_lines(text, path)
        taken = list(islice(entries, MAX_CASES + 1))
    require_within(MAX_CASES, len(taken), path, "cases")
    return [
        _case(fields_in(entry, place), place, number, path.parent)
        for number, (place, entry) in enumerate(taken, 1)
    ]


def save_cases(cases: Iterable[Case], path: str | os.PathLike[str]) -> None:
    """Write JSON lines."""
    if Path(path).suffix.lower() in TABLES:
        raise SetupError("cases are saved as JSON lines: name the file .jsonl")
    try:
        Path(path).write_text("".join(f"{it.model_dump_json()}\n" for it in cases), "utf-8")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


def _case(fields: dict[str, Any], place: str, number: int, folder: Path) -> Case:
    if fields.get("prompt") is None:
        raise SetupError(f'{place} has no "prompt"')
    own = {name: fields.pop(name) for name in Case.model_fields if fields.get(name) is not None}
    others = {name: value for name, value in fields.items() if name not in Case.model_fields}
    if others and isinstance(own.setdefault("metadata", {}), dict):
        own["metadata"] |= others
    if files := own.get("attachments"):
        listed = files if isinstance(files, list) else [files]
        own["attachments"] = [folder / it if isinstance(it, str) else it for it in listed]
    try:
        return Case(**{"id": number, **own})
    except SetupError as error:
        raise SetupError(f"{place}: {error}") from None


def _rows(text: IO[str], path: Path) -> Iterator[tuple[str, Mapping[str, object]]]:
    lines, skipped = lines_of(text, path), 0
    for heading in lines:
        # Excel may name the separator on a line of its own.
        if heading.strip(f'{SEPARATORS}" \r\n') and not heading.lower().startswith("sep="):
            break
        skipped += 1
    else:
        return
    rows = csv.reader(chain([heading], lines), delimiter=_separator(heading, path), strict=True)
    try:
        names = [name.strip().lower() for name in next(rows)]
        for name in (name for name in names if name and names.count(name) > 1):
            raise SetupError(f"{path} has two columns named {name!r}")
        for row in rows:
            place = f"{path}, line {skipped + rows.line_num}"
            named = zip(chain(names, iter(str, None)), row, strict=False)
            filled = [(name, cell) for name, cell in named if cell.strip()]
            if any(not name for name, _ in filled):
                raise SetupError(f"{place} has a cell under no heading: is a quote missing?")
            if filled:
                yield place, {name: _cell(name, cell, place) for name, cell in filled}
    except csv.Error as error:
        raise SetupError(f"{path}, line {skipped + rows.line_num}: {error}") from None


def _separator(heading: str, path: Path) -> str:
    for mark in SEPARATORS:
        names = next(csv.reader(io.StringIO(heading), delimiter=mark, skipinitialspace=True))
        if "prompt" in (name.strip().lower() for name in names):
            return mark
    raise SetupError(f'{path} has no column named "prompt" in its first row')


def _cell(name: str, cell: str, place: str) -> object:
    if name not in _JSON_COLUMNS:
        return cell.strip() if name == "id" else cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise SetupError(f"{place}: the cell under {name!r} is not JSON") from None

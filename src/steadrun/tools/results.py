"""What a tool returned or raised, as the text that the model sees."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import JsonValue

from steadrun.doubt import outcome_is_unknown
from steadrun.errors import InDoubt, SteadrunError, explain
from steadrun.events.authored import Chains
from steadrun.events.failures import FailureKind
from steadrun.events.files import MAX_BYTES, MAX_MEGABYTES, File
from steadrun.events.messages import Attachment
from steadrun.events.profile import ToolSpec
from steadrun.events.scrub import REDACTED, Scrubber
from steadrun.projections.context import head_and_tail
from steadrun.settings import secrets_in_reach
from steadrun.tools.plain_data import Copier, TooLong

MAX_RESULT_CHARACTERS = 16_000_000
MAX_ERROR_CHARACTERS = 4000
MAX_FILES = 20
SHOWN_FILE_CHARACTERS = 16_000


@dataclass(frozen=True, slots=True)
class ToolOutput:
    text: str
    failure: FailureKind | None = None
    full: str | None = None
    """All of the output, if `text` is less."""
    facts: dict[str, JsonValue] = field(default_factory=dict)
    """Recorded beside the result, and not shown to the model."""
    subtasks: Chains = ()
    tools: tuple[ToolSpec, ...] = ()
    doubt: Literal["inferred", "declared"] | None = None
    """It may have taken effect: by the look of its failure, or by its own word."""
    files: tuple[Attachment, ...] = ()


class ToolError(SteadrunError):
    """A built-in tool turns a call down. The model sees the message as it is."""

    def __init__(self, message: str, kind: FailureKind = "invalid-input") -> None:
        super().__init__(message)
        self.kind = kind


def returned(value: Any, scrub: Scrubber) -> ToolOutput:
    """Text stays as it is, and all else becomes strict JSON."""
    if isinstance(value, ToolOutput):
        return value
    files = _Files(scrub)
    try:
        return ToolOutput(_text_of(value, files), files=tuple(files.kept))
    except (ValueError, TypeError, RecursionError) as error:
        return unusable(f"cannot be written as JSON ({scrub.text(explain(error))[:200]})")
    except TooLong as error:
        limit = str(error) or f"{MAX_RESULT_CHARACTERS:,} characters"
        return unusable(f"is over the limit of {limit}")


def raised(error: BaseException, scrub: Scrubber) -> ToolOutput:
    scrub.learn(secrets_in_reach())  # The tool may have loaded some itself.
    text = scrub.text(explain(error))[:MAX_ERROR_CHARACTERS]
    if isinstance(error, InDoubt):
        return ToolOutput(text or "the tool could not tell.", "unavailable", doubt="declared")
    if isinstance(error, ToolError):
        return ToolOutput(text, error.kind)
    if outcome_is_unknown(error):
        return ToolOutput(text, "unavailable", doubt="inferred")
    is_passing = isinstance(error, (ConnectionError, TimeoutError))
    return ToolOutput(text, "unavailable" if is_passing else "internal-error")


class _Files:
    """Takes the files out of a result, and leaves the words that stand for each."""

    def __init__(self, scrub: Scrubber) -> None:
        self._scrub = scrub
        self.kept: list[Attachment] = []

    def __call__(self, file: File) -> str:
        if len(file.data) > MAX_BYTES or len(self.kept) == MAX_FILES:
            raise TooLong(f"{MAX_FILES} files of {MAX_MEGABYTES} MB each")
        data = file.data
        for form in self._scrub.forms:
            data = data.replace(form.encode(), REDACTED.encode())
        self.kept.append(stored := File(data, file.name, file.media_type).stored)
        label = f"[file {stored.name}: {stored.media_type}, {len(data):,} bytes]"
        if stored.is_viewable or b"\0" in data:
            return label
        try:
            return f"{label}\n{head_and_tail(data.decode(), SHOWN_FILE_CHARACTERS)}"
        except UnicodeDecodeError:
            return label


def _text_of(value: Any, files: _Files) -> str:
    is_list = isinstance(value, (list, tuple)) and any(isinstance(it, File) for it in value)
    if is_list and all(isinstance(item, (File, str)) for item in value):
        value = "\n".join(files(it) if isinstance(it, File) else it for it in value)
    elif isinstance(value, File):
        value = files(value)
    elif not isinstance(value, str):
        plain = Copier(MAX_RESULT_CHARACTERS, files).plain(value)
        value = json.dumps(plain, ensure_ascii=False, allow_nan=False)
    if len(value) > MAX_RESULT_CHARACTERS:
        raise TooLong
    return str.__str__(value)


def unusable(problem: str) -> ToolOutput:
    # The model must not take this for a reason to repeat a write.
    return ToolOutput(f"the tool ran to its end, but its result {problem}.", "internal-error")

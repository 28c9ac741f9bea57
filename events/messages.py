"""Vendor-neutral messages.

Request hashes leave out fields at their default, so a field added here changes no old hash.
"""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from steadrun.events.base import Value, rare

VIEWABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


class ToolCall(Value):
    id: str
    """The vendor's id, which pairs the call with its result in a request."""
    name: str
    arguments: str
    """JSON text exactly as the model wrote it, valid or not."""


class Attachment(Value):
    """A file. A model is shown one only if it is an image or a PDF."""

    name: str
    media_type: str
    data: str
    """Base64."""

    @property
    def is_viewable(self) -> bool:
        return self.media_type in VIEWABLE


class UserMessage(Value):
    text: str
    attachments: tuple[Attachment, ...] = ()


class Prompt(UserMessage):
    """What a user said, as against the kernel's nudges. Vendors and hashes see no difference."""


class Recap(UserMessage):
    """Stands for the messages that compression removed."""

    account: str = Field(exclude=True)
    told: tuple[str, ...] = Field(exclude=True)
    """What people said in them. `text` holds both."""


class Native(Value):
    """Parts of a reply that only their maker can read, such as reasoning and its signatures."""

    vendor: str
    data: JsonValue


class AssistantMessage(Value):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    native: Native | None = None
    """The kernel may drop it, or a message's calls, and may replace blank or equal call ids."""

    @property
    def is_empty(self) -> bool:
        return not self.tool_calls and not self.text.strip()


class ToolMessage(Value):
    call_id: str
    tool: str
    text: str
    is_error: bool = False
    ref: str = ""
    """The run's own id for the call. No vendor is sent it."""
    files: tuple[Attachment, ...] = rare(())
    """The images and PDFs that the tool returned."""


class PersonsResult(ToolMessage):
    """A call's result in a person's own words: an answer, or the reason for a rejection."""


Message = UserMessage | AssistantMessage | ToolMessage


def files_in(message: Message) -> tuple[Attachment, ...]:
    if isinstance(message, AssistantMessage):
        return ()
    return message.attachments if isinstance(message, UserMessage) else message.files


class AddedMessage(Value):
    """A message that was added to a conversation, and that no run's model or caller wrote."""

    role: Literal["user", "assistant"]
    text: str

    @property
    def message(self) -> Message:
        return Prompt(text=self.text) if self.role == "user" else AssistantMessage(text=self.text)


class RichMessage(Value):
    """A message of a recorded conversation that is more than words."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    attachments: tuple[Attachment, ...] = rare(())
    tool_calls: tuple[ToolCall, ...] = rare(())
    call_id: str = rare("")
    tool: str = rare("")
    is_error: bool = rare(False)

    @property
    def message(self) -> Message:
        if self.role == "tool":
            result = self.model_dump(include={"text", "call_id", "tool", "is_error"})
            return ToolMessage(**{"call_id": "", "tool": "", **result}, files=self.attachments)
        if self.role == "user":
            return Prompt(text=self.text, attachments=self.attachments)
        return AssistantMessage(text=self.text, tool_calls=self.tool_calls)


PastMessage = Annotated[AddedMessage | RichMessage, Field(union_mode="left_to_right")]


def past_message(message: Message) -> AddedMessage | RichMessage:
    text, files = message.text, files_in(message)
    if isinstance(message, ToolMessage):
        result = message.model_dump(include={"call_id", "tool", "is_error"})
        return RichMessage(role="tool", text=text, attachments=files, **result)
    role: Literal["user", "assistant"] = "user" if isinstance(message, UserMessage) else "assistant"
    if (calls := getattr(message, "tool_calls", ())) or files:
        return RichMessage(role=role, text=text, attachments=files, tool_calls=calls)
    return AddedMessage(role=role, text=text)


Finish = Literal["stop", "length", "refusal"]
"""Why the model stopped writing. A reply that calls tools also ends with `stop`."""


class Tokens(Value):
    input: int = 0
    """All input, including what was read from a cache or written to one."""
    cached_input: int = 0
    cache_write: int = 0
    output: int = 0
    """All output, including reasoning."""

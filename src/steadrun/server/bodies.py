"""The JSON that the HTTP API takes and gives."""

from typing import Any

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

STREAM: Any = Field(default=False, description="Stream the model's text, for `events?live=true`.")
SKILL_NAME = r"^\w[\w .-]*$"


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Carry(Body):
    stream: bool = STREAM


class File(Body):
    name: str = "attachment"
    data: Base64Bytes


class Start(Carry):
    agent: str
    prompt: str
    id: str | None = Field(default=None, description="An id that exists joins that run.")
    session: str | None = None
    model: str | None = None
    attachments: list[File] = []
    skill: str | None = Field(default=None, pattern=SKILL_NAME, description="A name, never a path.")
    namespace: str | None = None
    sender: str | None = None
    traceparent: str | None = Field(default=None, max_length=200)


class Fork(Carry):
    at: int
    agent: str | None = None
    model: str | None = None
    instructions: str | None = None
    tool_result: str | None = Field(default=None, description="Replaces the result at `at`.")
    allow_writes: bool = False
    id: str | None = None


class ServedAgent(BaseModel):
    name: str
    model: str
    tools: list[str]
    output_schema: dict[str, Any] | None
    fingerprint: str = Field(description="Changes whenever the agent does.")
    only_reads: bool


class Problem(BaseModel):
    detail: str

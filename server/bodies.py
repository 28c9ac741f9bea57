"""The JSON that the HTTP API takes and gives."""

from typing import Any

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, JsonValue


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Carry(Body):
    stream: bool = Field(
        default=False, description="Stream the model's text, for `events?live=true`."
    )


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
    skill: str | None = Field(
        default=None, pattern=r"^\w[\w .-]*$", description="A name, never a path."
    )
    namespace: str | None = None
    sender: str | None = None
    traceparent: str | None = Field(default=None, max_length=200)


class Decision(Carry):
    call: str | None = Field(default=None, description="May be left out when only one is pending.")


class Approve(Decision):
    arguments: dict[str, JsonValue] | None = Field(
        default=None, description="Replaces the model's."
    )
    grant: str | None = Field(
        default=None, description="Also allows an authored tool's later calls: `2h`, or `always`."
    )


class Answer(Decision):
    answers: dict[str, JsonValue] | list[dict[str, JsonValue]] = Field(
        description="Each question's id with its answer, or a list of `{id, answer}`."
    )


class Reject(Decision):
    reason: str | None = None


class Resolve(Decision):
    result: str | None = None
    retry: bool = False
    fail: bool = False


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


class Problem(BaseModel):
    detail: str

"""The task graph as a model writes it. Its descriptions reach the model in the schema."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from steadrun.flows.manifests import FieldType

INPUT = "input"
"""The id by which a task reads what the user gives."""


class DataField(BaseModel):
    name: str
    type: FieldType = "string"
    options: list[str] = Field(default=[], description="The only values allowed, if there are few")
    many: bool = Field(default=False, description="It is a list of such values")
    optional: bool = Field(default=False, description="It is null where the input does not say")

    def json_schema(self) -> dict[str, JsonValue]:
        one: dict[str, JsonValue] = {"type": self.type}
        one |= {"enum": [*self.options]} if self.options and self.type == "string" else {}
        whole: dict[str, JsonValue] = {"type": "array", "items": one} if self.many else one
        return {"anyOf": [whole, {"type": "null"}]} if self.optional else whole


class Form(BaseModel):
    format: Literal["text", "list", "json", "label"]
    count: int = Field(default=0, description="The number of items, if the request names one")
    options: list[str] = Field(default=[], description="For a label: the values that it may have")
    fields: list[DataField] = Field(default=[], description="For json, or for each item of a list")


class Condition(BaseModel):
    task: str
    field: str = ""
    test: Literal["is", "is_not", "contains", "above", "below"] = "is"
    value: str


class Argument(BaseModel):
    name: str
    task: str = Field(
        default="", description="The task whose result it is, unless `value` is given"
    )
    field: str = ""
    value: str = ""


class ProposedTask(BaseModel):
    id: str
    description: str
    capabilities: list[str]
    depends_on: list[str]
    output: Form | None = None
    show: bool = Field(default=False, description="The user wants to see this result")
    when: Condition | None = None
    for_each: str = Field(default="", description="The task, or input, that gives the list")
    arguments: list[Argument] = Field(default=[], description="For a block with parameters")


class TaskGraph(BaseModel):
    tasks: list[ProposedTask]

"""The manifests by which flows are designed. They are resources, so users can replace them."""

import re
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from steadrun.profiles.documents import Document, read_text, validated
from steadrun.profiles.root import Resource, Root
from steadrun.yaml_input import parse_yaml

Format = Literal["text", "list", "json"]
FieldType = Literal["string", "integer", "number", "boolean"]
AdvisorName = Literal["output-contract", "task-type", "template", "delegation"]
GENERIC = "generic"


def _a_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    return text


Pattern = Annotated[str, AfterValidator(_a_pattern)]
Share = Annotated[float, Field(ge=0, le=1)]


def matches(pattern: str | None, text: str) -> re.Match[str] | None:
    return re.search(pattern, text, re.I) if pattern else None


def filled(template: str, **values: object) -> str:
    """Fill each {name} in one pass. All other braces, and any in the values, stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), template)


def require_keys(what: str, given: object, wanted: tuple[str, ...]) -> None:
    for key in wanted:
        if not isinstance(given, dict) or key not in given:
            raise ValueError(f"{what} lacks {key!r}")


class Manifest(Resource):
    file: ClassVar[str]

    @classmethod
    def of(cls, root: Root) -> Self:
        path = root.find("manifests", cls.file)
        return validated(cls, _parsed(read_text(path), path), path)


_parsed = lru_cache(16)(parse_yaml)
"""A session of the lab reads each manifest for every run, and YAML is slow to parse."""


class Outside(Document):
    """Something outside a flow. Its capabilities are NAME-read and NAME-`write`."""

    noun: Pattern
    always: Pattern | None = None
    writes: Pattern | None = None
    write: str = "write"


class OutputCheck(Document):
    forbid: Pattern
    note: str


class Orders(Document):
    formats: dict[Format, str]
    count: str
    input: str = "Input"


class Rules(Manifest):
    file: ClassVar = "flow-rules"
    preamble: Pattern
    then: Pattern
    also: Pattern
    asides: Pattern
    names_input: Pattern
    pairs: tuple[Pattern, ...]
    refers_back: Pattern
    joins: Pattern
    plain_join: Pattern
    waits: Pattern
    sample: tuple[Pattern, ...]
    task_types: dict[str, Pattern]
    wants_json: Pattern
    fields: tuple[Pattern, ...]
    field_separator: Pattern
    not_a_field: Pattern
    field_types: dict[FieldType, Pattern] = Field(default_factory=dict)
    numbers: dict[str, PositiveInt]
    counts: Pattern
    not_counted_after: Pattern
    reads: Pattern
    owned: Pattern
    composes: Pattern
    resources: dict[str, Outside]
    acts: Pattern
    text_work: Pattern
    formats: dict[Format, str]
    count: str
    languages: dict[Pattern, Orders] = Field(default_factory=dict)
    """By what a request in that language matches."""
    notes: dict[str, str]
    checks: tuple[OutputCheck, ...] = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for formats in (self.formats, *(it.formats for it in self.languages.values())):
            require_keys("formats", formats, get_args(Format))
        return self

    def orders_for(self, request: str) -> Orders:
        own = (orders for pattern, orders in self.languages.items() if matches(pattern, request))
        return next(own, Orders(formats=self.formats, count=self.count))


class Template(Document):
    description: str
    confidence: Share
    capabilities: Annotated[tuple[str, ...], Field(min_length=1)]
    system_prompt: str
    sample: str


class Templates(Manifest):
    file: ClassVar = "flow-templates"
    templates: dict[str, Template]
    """By the type of task."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require_keys("templates", self.templates, (GENERIC,))
        return self

    def for_type(self, task_type: str) -> Template:
        return self.templates.get(task_type, self.templates[GENERIC])


class Advisor(Document):
    threshold: Share
    instructions: str


class Advisors(Manifest):
    file: ClassVar = "advisors"
    ending: str
    advisors: dict[AdvisorName, Advisor]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require_keys("advisors", self.advisors, get_args(AdvisorName))
        return self

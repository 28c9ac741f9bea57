"""What a design works from: its brief, recorded in the profile, and its job, in the prompt."""

import json

from pydantic import Field, JsonValue, ValidationError

from steadrun.errors import SetupError
from steadrun.events.base import Value
from steadrun.flows.blocks import Block
from steadrun.flows.document import Definition
from steadrun.flows.manifests import Advisors, Rules, Templates
from steadrun.profiles.root import Root

MAX_REQUEST_CHARACTERS = 4000


class Knowledge(Value):
    rules: Rules
    templates: Templates
    advisors: Advisors

    @classmethod
    def of(cls, root: Root) -> "Knowledge":
        return cls(rules=Rules.of(root), templates=Templates.of(root), advisors=Advisors.of(root))


class Brief(Knowledge):
    skill: str
    instructions: dict[str, str]
    """By skill."""
    pool: dict[str, Block]
    definitions: tuple[Definition, ...]


class Job(Value):
    request: str
    sample: str | None = None
    guidance: str = ""
    """What an earlier run taught. It shapes the prompts, and adds no step."""
    flow: dict[str, JsonValue] | None = None
    inputs: dict[str, str] = Field(default_factory=dict)
    """For a probe, by port or config key."""

    @classmethod
    def in_prompt(cls, prompt: str) -> "Job":
        try:
            return cls.model_validate_json(prompt)
        except ValidationError:
            return cls(request=prompt)

    def checked(self) -> "Job":
        if not any(map(str.isalnum, self.request)):
            raise SetupError("the request is empty")
        if len(self.request) > MAX_REQUEST_CHARACTERS:
            raise SetupError(
                f"the request is over the limit of {MAX_REQUEST_CHARACTERS:,} characters: "
                "give a long text with --sample"
            )
        return self

    def as_prompt(self) -> str:
        """Plain text where that says it all."""
        data = self.checked().model_dump(exclude_defaults=True)
        return self.request if len(data) == 1 else json.dumps(data, ensure_ascii=False)

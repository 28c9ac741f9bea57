"""The lab's manifests."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from steadrun.flows.manifests import (
    AdvisorName,
    Advisors,
    Manifest,
    Rules,
    Share,
    Templates,
    filled,
    require_keys,
)
from steadrun.profiles.documents import Document

Mode = Literal["run", "evaluate"]
ENGLISH = "en"


class Defaults(Document):
    mode: Mode
    skill: str


class AutoRules(Document):
    """Each entry is an assessment, or the code of a reason."""

    stop: tuple[str, ...]
    warn: tuple[str, ...]


class Lab(Manifest):
    file: ClassVar = "lab"
    defaults: Defaults
    output: Path
    auto: AutoRules
    review: str
    synthesis: str


class Words(Document):
    """One language's."""

    texts: dict[str, str]

    def __call__(self, key: str, /, **values: object) -> str:
        return filled(self.texts.get(key, key), **values)


class Texts(Manifest):
    file: ClassVar = "lab-texts"
    languages: dict[str, dict[str, str]]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require_keys("languages", self.languages, (ENGLISH,))
        return self

    def words(self, language: str) -> Words:
        return Words(texts=self.languages[ENGLISH] | self.languages[language])


class Bar(Document):
    right: Share
    fallback: Share


class Latency(Document):
    mean_seconds: PositiveFloat
    p95_seconds: PositiveFloat


class Scenario(Document):
    advisor: AdvisorName
    text: Annotated[str, Field(min_length=1)]
    expected: str


class Scenarios(Manifest):
    file: ClassVar = "advisor-scenarios"
    suitable: Bar
    borderline: Bar
    latency: Latency
    scenarios: Annotated[tuple[Scenario, ...], Field(min_length=1, max_length=500)]


MANIFESTS: tuple[type[Manifest], ...] = (Rules, Templates, Advisors, Lab, Texts, Scenarios)

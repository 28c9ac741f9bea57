"""What the models of domain runs must reply, and what those runs return."""

from typing import Literal, Self

from pydantic import BaseModel, Field, PositiveInt, model_validator

from steadrun.events.knowledge import RelationType
from steadrun.knowledge.recipes import Recipe
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError

PlanStage = Literal["coldStart", "deepMining", "moduleMining"]


class Scale(BaseModel):
    total_recipe_budget: PositiveInt
    max_files: PositiveInt
    content_max_lines: PositiveInt


class Binding(BaseModel):
    module_path: str
    dimensions: list[str] = Field(min_length=1)
    target_recipes: PositiveInt
    priority: PositiveInt


class MiningPlan(BaseModel):
    stage: PlanStage
    dimensions: list[str] = Field(min_length=1)
    scale: Scale
    module_bindings: list[Binding] = []

    @model_validator(mode="after")
    def _fits_the_project(self) -> Self:
        if self.stage != "coldStart" and not self.module_bindings:
            raise ValueError(f"the stage {self.stage} needs module_bindings")
        for binding in self.module_bindings:
            try:
                exists = Project.here().resolve(binding.module_path).exists()
            except ToolError:
                exists = False
            if not exists:
                raise ValueError(f"{binding.module_path!r} is not a path in the project")
            if stray := set(binding.dimensions) - set(self.dimensions):
                raise ValueError(f"{', '.join(sorted(stray))} is not among the plan's dimensions")
        return self


class Relation(BaseModel, validate_by_name=True, serialize_by_alias=True):
    source: str = Field(alias="from")
    to: str
    type: RelationType
    evidence: str = Field(min_length=1)


class RelationList(BaseModel):
    relations: list[Relation]


class Relations(RelationList):
    analyzed: int


class English(BaseModel):
    summary_en: str
    usage_guide_en: str


class Translation(English):
    error: str | None = None


class Scan(BaseModel):
    target_name: str
    extracted: int
    recipes: list[Recipe]
    diagnostics: dict[str, int]
    unread: dict[str, str] = {}
    """By file: `all`, or the lines that no read showed."""
    title: str | None = None
    summary: str | None = None
    usage_guide: str | None = None
    tags: list[str] | None = None


class Evolution(BaseModel):
    proposed: list[str]
    deprecated: list[str]
    skipped: list[str]
    iterations: int
    tool_calls: int
    reply: str


class Part(BaseModel):
    """One module, or one dimension."""

    id: str
    run_id: str
    status: str
    recipes: list[str]
    reason: str | None = None


class Mining(BaseModel):
    modules: list[Part]
    abandoned: list[Part]


class Bootstrap(BaseModel):
    dimensions: list[Part]
    abandoned: list[Part]

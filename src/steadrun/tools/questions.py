"""`user`: questions that only a person can answer."""

from typing import Annotated

from pydantic import BaseModel, Field

from steadrun.tools.function import tool
from steadrun.tools.results import ToolError
from steadrun.tools.screening import Screening, screened_by

_Text = Annotated[str, Field(min_length=1, max_length=1000)]


class Question(BaseModel):
    id: Annotated[str, Field(min_length=1, max_length=64)]
    question: _Text
    options: Annotated[list[_Text], Field(min_length=2, max_length=5)]


def _for_a_person(questions: list[Question]) -> Screening:
    if len({question.id for question in questions}) < len(questions):
        raise ToolError("each question needs an id of its own.")
    return Screening(question=True)


@screened_by(_for_a_person)
@tool(effect="read")
def user_ask(questions: Annotated[list[Question], Field(min_length=1, max_length=5)]) -> None:
    """Ask the user, and wait. Ask only what you cannot find out. They may answer in free text."""
    raise ToolError("a question is answered by a person, inside a run.", "unavailable")

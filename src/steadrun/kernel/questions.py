"""Matching a person's answers to the questions that a run asked."""

import json
from collections.abc import Mapping
from typing import Any

from steadrun.errors import Refused

MAX_ANSWER_CHARACTERS = 10_000
FORM = 'the answers must be an object such as {"ID": "ANSWER"}, or a list of {"id", "answer"}'


def answers_by_id(answers: object) -> dict[str, str]:
    if isinstance(answers, Mapping):
        pairs = list(answers.items())
    elif isinstance(answers, list) and all(
        isinstance(entry, Mapping) and {"id", "answer"} <= entry.keys() for entry in answers
    ):
        pairs = [(entry["id"], entry["answer"]) for entry in answers]
    else:
        raise Refused(FORM)
    found: dict[str, str] = {}
    for key, answer in pairs:
        text = json.dumps(answer) if isinstance(answer, (int, float)) else answer
        if not isinstance(text, str) or not text.strip():
            raise Refused(f"the answer to {key!r} must be text, and not blank")
        if len(text) > MAX_ANSWER_CHARACTERS:
            raise Refused(
                f"the answer to {key!r} is over the limit of {MAX_ANSWER_CHARACTERS:,} characters"
            )
        if str(key) in found:
            raise Refused(f"{key!r} is answered twice")
        found[str(key)] = text
    return found


def answered(arguments: Mapping[str, Any], answers: object) -> list[dict[str, str]]:
    """An answer may be one of its question's options, or any other text."""
    asked = {str(entry["id"]): str(entry["question"]) for entry in arguments["questions"]}
    given = answers_by_id(answers)
    for key in given:
        if key not in asked:
            raise Refused(f"there is no question {key!r}; the questions are: {', '.join(asked)}")
    for key, question in asked.items():
        if key not in given:
            raise Refused(f"the question {key!r} has no answer: {question}")
    return [{"id": key, "question": text, "answer": given[key]} for key, text in asked.items()]

"""A recipe as text, for a model or a person."""

import re

from steadrun.knowledge.recipes import Recipe


def one_line(recipe: Recipe) -> str:
    state = "unreviewed" if recipe.state == "pending" else recipe.state
    where = ", ".join(map(str, recipe.citations[:3]))
    where += "".join(f"; {it.type} {it.to}" for it in recipe.relations[:5])
    return f"{recipe.id} [{recipe.kind}, {state}] {recipe.title}: {recipe.do_clause} ({where})"


def markdown(recipe: Recipe) -> str:
    clauses = {
        "When": recipe.when_clause,
        "Do": recipe.do_clause,
        "Don't": recipe.dont_clause,
        "Why": recipe.rationale,
    }
    parts = [
        f"## {' '.join(recipe.title.split())}",
        ", ".join([recipe.id, recipe.kind, recipe.state, *recipe.tags]),
        recipe.description,
        "\n".join(f"- **{name}:** {text}" for name, text in clauses.items() if text),
        recipe.markdown,
        "\n".join(
            f"- **{it.type} {it.to}:** {' '.join(it.evidence.split())}" for it in recipe.relations
        ),
        *(f"Proposed change: {proposal}" for proposal in recipe.proposals),
        *(f"{citation}\n\n{_fenced(citation.text)}" for citation in recipe.citations),
    ]
    return "\n\n".join(filter(None, parts))


def _fenced(code: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}\n{code}\n{fence}"

"""Authored tools as data and in words."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from textwrap import indent
from typing import Any

import yaml

from steadrun.authored.registry import SHORT, Revision, entry_of
from steadrun.authored.usage import use_of
from steadrun.cli.describe import brief
from steadrun.events.store import Store
from steadrun.wording import counted

Report = dict[str, Any]


def summary(revision: Revision) -> Report:
    definition, verified = revision.definition, revision.verified
    return {
        "name": definition.name,
        "publisher": definition.publisher,
        "revision": revision.id,
        "description": definition.description,
        "parameters": definition.parameters,
        "verification": verified.report if verified else None,
    }


def grants(revision: Revision) -> list[Report]:
    return [g.model_dump(mode="json") for g in revision.grants_at(datetime.now(UTC)).values()]


def dossier(store: Store, revision: Revision) -> Report:
    name = revision.definition.name
    entry, use = entry_of(store, name), use_of(store, name)
    revisions = entry.revisions.values()
    return {
        **revision.definition.model_dump(mode="json"),
        **summary(revision),
        "revisions": [
            {
                "revision": one.id,
                "current": one is entry.current,
                "installed_at": one.at,
                "run_id": one.installed.run_id,
            }
            for one in revisions
        ],
        "grants": [grant for one in revisions for grant in grants(one)],
        "data_goes_to": sorted(use.reached | ({"model"} if use.model_calls else set())),
        "calls": use.calls,
        "model_calls": {
            "creation": sum(one.installed.model_calls for one in revisions),
            "use": use.model_calls,
        },
    }


def cells(report: Report) -> tuple[str, ...]:
    verification = report["verification"]
    verified = "no" if verification is None else "yes" if verification["passed"] else "failed"
    return report["name"], report["revision"][:SHORT], verified, brief(report["description"])


def verdict(verification: Mapping[str, Any] | None) -> str:
    if verification is None:
        return "Not verified: none of its examples has run."
    if not verification["passed"]:
        return f"Verification failed: {'; '.join(verification['problems'])}"
    models = "no model call" if verification["model_free"] else "model calls"
    examples = counted(verification["examples"], "example")
    return f"Verified: {examples} gave the same twice, with {models}."


def grant_line(grant: Report) -> str:
    word, until = "allow" if grant["allow"] else "deny", grant["until"]
    lasting = f"until {until}" if until else "for good"
    return f"{grant['revision'][:SHORT]} {word} {grant['target']} {lasting}"


def lines(report: Report) -> Iterator[str]:
    yield f"{report['publisher']}/{report['name']}@{report['revision'][:SHORT]}"
    yield from filter(None, [report["description"], report["long_description"]])
    yield verdict(report["verification"])
    spent = report["model_calls"]
    yield (
        f"Model calls: {spent['creation']} to create it, "
        f"{spent['use']} in {counted(report['calls'], 'use')}."
    )
    if report["uses_model"]:
        yield f"It may ask a model: {report['uses_model']}"
    revisions = [
        f"{one['revision'][:SHORT]} {one['installed_at']:%Y-%m-%d %H:%M} UTC"
        + (f", by run {one['run_id']}" if one["run_id"] else "")
        + (" (current)" if one["current"] else "")
        for one in report["revisions"]
    ]
    sections = {
        "Source of its data": [f"{k}: {v}" for k, v in (report["source"] or {}).items() if v],
        "Revisions": revisions,
        "Grants": [grant_line(grant) for grant in report["grants"]],
        "Where data has gone or come from": report["data_goes_to"],
        "Parameters": [as_yaml(report["parameters"]).rstrip()],
        "Code": [report["code"].rstrip()],
    }
    for title, body in sections.items():
        yield f"\n{title}:"
        yield indent("\n".join(body) or "none", "  ")


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # YAML reads the rarer line breaks as newlines unless they are escaped.
        style = '"' if set(data) & set("\x85\u2028\u2029") else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(content: Mapping[str, Any]) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)

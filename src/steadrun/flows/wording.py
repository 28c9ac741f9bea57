"""What the rules can tell from the words of a request."""

import re
from itertools import chain
from typing import NamedTuple

from pydantic import JsonValue

from steadrun.events.base import Value
from steadrun.flows.manifests import GENERIC, FieldType, Format, Rules, matches
from steadrun.flows.proposals import DataField, Form

MAX_COUNT = 100


class Traits(Value):
    task_type: str
    format: Format
    count: int
    fields: tuple[str, ...] = ()
    json_schema: dict[str, JsonValue] | None = None


class Reach(NamedTuple):
    """What a clause does outside the flow."""

    reads: str | None = None
    writes: str | None = None
    """Both are capabilities."""
    thinks: bool = True
    """Whether a model has work in it too."""
    resource: str | None = None

    @property
    def capabilities(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.reads, self.writes)))


def without_sample(request: str, rules: Rules) -> tuple[str, str | None]:
    """Part the job from the input that it quotes, so that no word of that is read as a step."""
    for pattern in rules.sample:
        if found := matches(pattern, request):
            quoted = found.end() > found.end("sample")
            job = request[: found.end("before")] + " the input" * quoted + request[found.end() :]
            return " ".join(job.split()), found["sample"].strip()
    return " ".join(request.split()), None


def stages_of(job: str, rules: Rules) -> list[list[str]]:
    """Split at each "then", and within those at each further verb."""
    stages = []
    for stage in re.split(rules.then, re.sub(rules.asides, "", job, flags=re.I), flags=re.I):
        clauses = (_bare(clause, rules) for clause in re.split(rules.also, stage, flags=re.I))
        if steps := [it for it in clauses if it and not matches(rules.names_input, it)]:
            stages.append(steps)
    if not stages:
        return [[job]]
    first, *later = chain.from_iterable(stages)
    if later and matches(rules.joins, later[0]):
        stages[0][:1] = _halves(first, rules)
    return stages


def _halves(clause: str, rules: Rules) -> list[str]:
    if pair := next(filter(None, (matches(pattern, clause) for pattern in rules.pairs)), None):
        return [pair["head"] + pair[half] + pair["tail"] for half in ("first", "second")]
    return [clause]


def _bare(clause: str, rules: Rules) -> str:
    return re.sub(rules.preamble, "", clause.strip(" ,.;!?"), flags=re.I)


def traits_of(clause: str, rules: Rules) -> Traits:
    clause, count = _bare(clause, rules), _count_in(clause, rules)
    types = (name for name, pattern in rules.task_types.items() if matches(pattern, clause))
    task_type = next(types, GENERIC)
    if count > 1 and task_type in ("writing", GENERIC):
        task_type = "list"
    fields = _fields_in(clause, rules)
    if matches(rules.wants_json, clause) or (task_type == "extraction" and len(fields) > 1):
        typed = [DataField(name=name, type=_type_of(name, rules)) for name in fields]
        return traits_in(Form(format="json", count=count, fields=typed), task_type)
    is_list = count > 1 or task_type == "list"
    return Traits(task_type=task_type, format="list" if is_list else "text", count=count)


def _type_of(field: str, rules: Rules) -> FieldType:
    found = (name for name, pattern in rules.field_types.items() if matches(pattern, field))
    return next(found, "string")


def traits_in(form: Form, task_type: str, as_data: bool = False) -> Traits:
    """`as_data` is for a list that a later step goes through."""
    count = min(max(form.count, 1), MAX_COUNT)
    schema = _object({it.name: it.json_schema() for it in form.fields}) if form.fields else None
    is_list = form.format == "list" or count > 1 or as_data
    if form.format == "label" and form.options and not is_list:
        schema = {"type": "string", "enum": [*form.options]}
    elif form.format != "json" and not (schema or as_data):
        return Traits(task_type=task_type, format="list" if is_list else "text", count=count)
    elif is_list:
        limits = {"minItems": count, "maxItems": count} if count > 1 else {}
        items: dict[str, JsonValue] = {"type": "array", "items": schema or {"type": "string"}}
        schema = _object({"items": {**items, **limits}})
    return Traits(
        task_type=task_type,
        format="text" if form.format == "label" and not is_list else "json",
        count=count,
        fields=tuple(it.name for it in form.fields),
        json_schema=schema,
    )


def _object(properties: dict[str, JsonValue]) -> dict[str, JsonValue]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _count_in(clause: str, rules: Rules) -> int:
    words = "|".join([r"\d{1,3}", *map(re.escape, rules.numbers)])
    for found in re.finditer(rf"(?<![\w.,$-])({words})(?={rules.counts})", clause, re.I):
        if not matches(rules.not_counted_after, clause[: found.start()]):
            number = rules.numbers.get(found[1].lower()) or int(found[1])
            return min(max(number, 1), MAX_COUNT)
    return 1


def _fields_in(clause: str, rules: Rules) -> tuple[str, ...]:
    found = next(filter(None, (matches(pattern, clause) for pattern in rules.fields)), None)
    listed = re.split(rules.field_separator, found["fields"], flags=re.I) if found else []
    names = (re.sub(r"^(?:the|an?|all|its|their) ", "", name.strip().lower()) for name in listed)
    keys = ("_".join(re.findall(r"\w+", n)) for n in names if not matches(rules.not_a_field, n))
    return tuple(dict.fromkeys(filter(None, keys)))


def reach_of(clause: str, rules: Rules, earlier: str | None = None) -> Reach:
    """`earlier` is the resource that a clause before it named: what "it" would mean."""
    clause = _bare(clause, rules)
    named = {name: matches(it.noun, clause) for name, it in rules.resources.items()}
    mentioned = sorted((found.start(), name) for name, found in named.items() if found)
    composes = bool(matches(rules.composes, clause))
    for _, name in mentioned or ([(0, earlier)] if earlier else []):
        if matches((outside := rules.resources[name]).writes, clause):
            reads = f"{name}-read" if composes and earlier != name else None
            return Reach(reads, f"{name}-{outside.write}", composes, name)
    for start, name in mentioned:
        plain = bool(matches(rules.reads, clause))
        if (
            plain
            or matches(rules.owned, clause[:start])
            or matches(rules.resources[name].always, clause)
        ):
            thinks = not plain or traits_of(clause, rules).task_type != GENERIC
            return Reach(f"{name}-read", None, thinks, name)
    if act := matches(rules.acts, clause):
        return Reach(None, "-".join(" ".join(filter(None, act.groups())).lower().split()), False)
    return Reach()


def words_of(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.lower())}

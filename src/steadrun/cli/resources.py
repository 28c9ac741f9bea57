"""`steadrun resources`."""

from steadrun.cli.options import Json
from steadrun.cli.output import write_json, write_table
from steadrun.profiles.documents import read_document
from steadrun.profiles.profile_format import ProfileKeys, ToolPackKeys
from steadrun.profiles.root import Prompt, Resource, Root
from steadrun.profiles.skills import EVERY_SKILL, skills_of
from steadrun.settings import load_settings

FORMS: dict[str, type[Resource]] = {
    "profiles": ProfileKeys,
    "prompts": Prompt,
    "tool-packs": ToolPackKeys,
}
COLUMNS = ("kind", "name", "version", "owner", "scope", "path")


def resources(as_json: Json = False) -> None:
    """List the profiles, prompts, tool packs, manifests and skills that are in force."""
    from steadrun.lab.manifests import MANIFESTS

    root = Root.of(load_settings())
    forms = [(kind, name, FORMS[kind]) for kind in FORMS for name in root.names(kind)]
    forms += [("manifests", form.file, form) for form in MANIFESTS]
    paths = [(kind, name, form, root.find(kind, name)) for kind, name, form in forms]
    found = [(kind, name, path, read_document(form, path)) for kind, name, form, path in paths]
    skills = skills_of([EVERY_SKILL], root).items()
    found += [("skills", name, skill.path, skill.about) for name, skill in skills]
    rows = [
        (kind, name, it.version, it.owner, it.scope, str(path)) for kind, name, path, it in found
    ]
    if as_json:
        write_json([dict(zip(COLUMNS, row, strict=True)) for row in rows])
    else:
        write_table(COLUMNS, ([cell or "" for cell in row] for row in rows))

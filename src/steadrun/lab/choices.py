"""What a session of the lab is set to: by flags, by the last session, and by menus."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self, get_args

from pydantic import ValidationError

from steadrun.errors import SetupError, explain
from steadrun.events.base import Value
from steadrun.events.flows import CONFIGURER, DESIGNER, PREFLIGHT
from steadrun.flows.brief import Job
from steadrun.lab.manifests import ENGLISH, Mode, Texts
from steadrun.profiles.documents import nearest, read_text
from steadrun.providers.endpoints import FAKE, chosen_model
from steadrun.providers.vendors import VENDORS

SKILLS = (PREFLIGHT, DESIGNER, CONFIGURER)
PROVIDERS = (*VENDORS, FAKE)
LAST = "last.json"


class Choices(Value):
    """None is not chosen yet."""

    mode: str | None = None
    provider: str | None = None
    model: str | None = None
    lite_model: str | None = None
    skill: str | None = None
    language: str | None = None
    requirement: str | None = None
    sample: str | None = None
    blocks: tuple[Path, ...] | None = None

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def over(self, last: "Choices") -> "Choices":
        """Models go with their provider, and a sample with its requirement."""
        provider = self.provider or provider_in(self.model)
        if provider and provider.lower() != last.provider:
            last = last.but(provider=None, model=None, lite_model=None)
        if self.requirement not in (None, last.requirement):
            last = last.but(sample=None)
        return last.but(**{name: value for name, value in self if value is not None})

    def checked(self, texts: Texts) -> Self:
        for name, value in self:
            if re.search("[\ud800-\udfff]", "".join(map(str, value or ()))):
                raise SetupError(f"--{name.replace('_', '-')} is not UTF-8 text")
        if self.requirement is not None:
            Job(request=self.requirement).checked()
        by_name = {words.get("name", "").lower(): code for code, words in texts.languages.items()}
        language = (self.language or "").strip().lower()
        language = (by_name | {"korean": "ko"}).get(language, language) if language else ""
        provider = _one_of("provider", self.provider, PROVIDERS)
        if provider and provider_in(self.model) not in (None, provider):
            raise SetupError(f"--model {self.model} is not a model of --provider {provider}")
        return self.but(
            mode=_one_of("mode", self.mode, get_args(Mode)),
            provider=provider or provider_in(self.model),
            skill=_one_of("skill", self.skill, SKILLS),
            language=_one_of("language", language or None, texts.languages),
        )

    def with_full_models(self) -> Self:
        """A bare name is a model of the provider, and no name at all is its default one."""

        def full(name: str | None) -> str:
            is_bare = name and self.provider and not provider_in(name)
            return chosen_model(f"{self.provider}:{name}" if is_bare else name or self.provider)

        return self.but(
            model=full(self.model), lite_model=self.lite_model and full(self.lite_model)
        )

    def save(self, output: Path) -> None:
        (output / LAST).write_text(self.model_dump_json(indent=2), encoding="utf-8")


def provider_in(model: str | None) -> str | None:
    name = (model or "").partition(":")[0].strip().lower()
    return name if name in PROVIDERS else None


def last_choices(output: Path) -> Choices:
    if not (path := output / LAST).exists():
        raise SetupError(f"--last has nothing to reuse: there is no {path}")
    try:
        return Choices.model_validate_json(read_text(path))
    except ValidationError as error:
        raise SetupError(f"{path}: {explain(error)}") from None


def language_of_locale(texts: Texts) -> str:
    locales = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    code = next(filter(None, locales), "")[:2].lower()
    return code if code in texts.languages else ENGLISH


def _one_of(what: str, given: str | None, choices: Iterable[str]) -> str | None:
    if given is None:
        return None
    if (name := given.strip().lower()) not in choices:
        raise SetupError(f"there is no {what} {given!r}: {nearest(name, choices)}")
    return name

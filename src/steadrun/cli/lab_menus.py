"""The lab's menus. They ask only for what is not chosen yet."""

import sys
from collections.abc import Callable, Mapping
from typing import get_args

from steadrun.cli import cursor_menu
from steadrun.cli.output import inert, say, stderr
from steadrun.errors import SetupError
from steadrun.flows.brief import Job
from steadrun.inputs import read_line
from steadrun.lab.choices import PROVIDERS, SKILLS, Choices, provider_in
from steadrun.lab.manifests import Mode, Texts, Words
from steadrun.providers.endpoints import FAKE
from steadrun.providers.vendors import VENDORS
from steadrun.runtime.starting import MAX_PROMPT_CHARACTERS

ENDED = "the input ended before the lab had its answers: use --auto, with flags"
YES = ("y", "yes", "예", "네", "응")


def ask(question: str, default: str = "") -> str:
    stderr.print(inert(f"{question} [{default}]: " if default else f"{question}: "), end="")
    if not (line := read_line(sys.stdin, MAX_PROMPT_CHARACTERS, "the answer")):
        say("")
        raise SetupError(ENDED)
    return line.strip().encode(errors="replace").decode() or default


def confirm(question: str) -> bool:
    return ask(f"{question} (y/N)").lower() in YES


def choose(title: str, options: Mapping[str, str], default: str | None, words: Words) -> str:
    say(title, "bold")
    if cursor_menu.is_possible():
        if (picked := cursor_menu.pick(options, default, words("keys"))) is None:
            raise SetupError(ENDED)
        return picked
    for number, (name, about) in enumerate(options.items(), 1):
        say(f"  {number}. {name}  {about}".rstrip())
    by_answer = {str(n): name for n, name in enumerate(options, 1)} | {it: it for it in options}
    while (answer := ask(words("choose"), default or "").lower()) not in by_answer:
        say(words("invalid", last=len(options)))
    return by_answer[answer]


def completed(given: Choices, usual: Choices, texts: Texts) -> Choices:
    """`usual` holds what Enter chooses."""
    names = {code: words.get("name", "") for code, words in texts.languages.items()}
    words = texts.words(str(usual.language))
    language = given.language or choose(words("language"), names, usual.language, words)
    words = texts.words(language)

    def pick(what: str, options: tuple[str, ...]) -> str:
        described = {name: words.texts.get(f"{what}.{name}", "") for name in options}
        return getattr(given, what) or choose(words(what), described, getattr(usual, what), words)

    chosen = given.but(language=language, mode=pick("mode", get_args(Mode)))
    chosen = chosen.but(provider=(provider := pick("provider", PROVIDERS)))
    if provider != FAKE and not given.model:
        default = usual.model if usual.provider == provider else VENDORS[provider].default_model
        model = _until_right(
            words("model"),
            str(default),
            lambda it: chosen.but(model=it).checked(texts).with_full_models(),
        )
        default = usual.lite_model if provider_in(usual.lite_model) == provider else model
        lite = given.lite_model or ask(words("lite_model"), str(default))
        chosen = chosen.but(model=model, lite_model=lite)
    if chosen.mode == "evaluate":
        return chosen
    skill = pick("skill", SKILLS)
    requirement = given.requirement or _until_right(
        words("requirement"), "", lambda it: Job(request=it).checked()
    )
    return chosen.but(skill=skill, requirement=requirement)


def _until_right(question: str, default: str, check: Callable[[str], object]) -> str:
    while True:
        answer = ask(question, default)
        try:
            check(answer)
        except SetupError as error:
            say(str(error))
        else:
            return answer

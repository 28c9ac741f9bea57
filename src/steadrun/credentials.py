"""Telling credentials from ordinary values: among variables, and in a sentence."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|_(?:PASS|PWD|PW|PAT|AUTH"
    r"|AUTHORIZATION|BEARER|JWT|COOKIE|SALT)|(?:API|ACCESS|SECRET|PRIVATE|MASTER)_?KEY)S?"
    r"(?:_(?:ID|BASE|BASE64|B64|JSON|VALUE|PROD|LIVE|TEST|DEV|STAGING|OLD|NEW|V?\d+))*$"
    r"|_SECRET_(?!.*_?(?:NAME|ARN|FILE|PATH|URL)$)"
)
_KEY_NAME = re.compile(r"(?<!PUBLIC)(?<!PUBLISHABLE)_KEYS?(?:_\d+)?$")
_COUNT_NAME = re.compile(r"_(?:MAX|MIN|NUM)_|_PER_")
_WORDS = re.compile(r"[A-Z]?[a-z]+(?:[-_. ][A-Z]?[a-z]+)*|[A-Z]+(?:_[A-Z]+)*")
_IN_URL = re.compile(r"://([^:/@\s]*)(?::(\S*))?@")
_IN_PAIR = re.compile(
    r"""(?i)(?:password|pwd|secret|token|key|sig|authorization|auth)"?\s*[=:]\s*"?"""
    r"""(?:(?:bearer|basic)(?: |%20))?([^\s;&,"]+)"""
)

_NAMED = (
    r"pass(?:word|code|phrase|wd|wort|ord)|\bpin\b|\bcv[vc]\b|secret|token|credentials?|login"
    r"|(?:api|access|private|ssh|licen[cs]e|recovery|wi-?fi|door|alarm|security)[ _-]?(?:key|code)"
    r"|seed phrase|contraseña|mot de passe|senha|пароль|비밀번호|パスワード|密码"
)
_NOT_ITS_VALUE = (
    r"policy|manager|reset|rotation|expiry|lifetime|limit|budget|count|field|length|hash\w*"
    r"|page|form|flow|file|store|bucket|endpoint|usage|cost|scanning"
)
_DISCLOSED = re.compile(
    # The name of a credential, perhaps what it is for, and then its value.
    rf"(?i)(?:{_NAMED})(?!s?[ _-](?:{_NOT_ITS_VALUE})\b)"
    r"(?:(?: (?:for|of|to|on|at)(?: \S+){1,4}?)?"
    r"(?:\s*[:=]|\s+(?:is|was|ist|es|est|er)\s|[는은は是])"
    r"(?!\s*(?:not|never|always|only|required|stored|kept|in|read|set|sent|\w+ed)\s)"
    r"|\s+['\"]?(?=\S*\d)\S{4})"
    r"|(?=\S*\d)\S{4,} (?:as|is) (?:\w+ ){1,2}?(?:password|passcode|passphrase|pin)\b"
    r"|://[^:/@\s]*:[^@\s]+@|-----BEGIN|\b(?:\d{4}[ -]?){3}\d{4}\b"
    r"|(?-i:\b(?:sk|pk|rk|ghp|gho|ghs|github_pat|glpat|xox[abp]|hf)[-_][\w-]{16,}"
    r"|\b(?:AKIA|AIza|eyJ)[\w-]{16,})"
)


def could_be_a_key(secret: str) -> bool:
    """Local servers take any key, and a stand-in such as "anything" is also a word in use."""
    if len(secret) >= 16:
        return True
    return len(secret) >= (8 if secret.isdigit() else 6) and not _WORDS.fullmatch(secret)


def secrets_among(variables: Mapping[str, str | None]) -> set[str]:
    return {found for name, value in variables.items() if value for found in _secrets(name, value)}


@lru_cache(maxsize=4096)
def _secrets(name: str, value: str) -> tuple[str, ...]:
    return tuple(filter(could_be_a_key, _candidates(f"_{name.upper()}", value.strip())))


def _candidates(name: str, value: str) -> Iterator[str]:
    is_key = _KEY_NAME.search(name) and not _WORDS.fullmatch(value)
    is_path = name == "_PWD" or (
        value.startswith(("/", "~", ".")) and os.path.exists(os.path.expanduser(value))
    )
    if (_SECRET_NAME.search(name) or is_key) and not (is_path or _COUNT_NAME.search(name)):
        yield value
        # A key file's lines, a list's members and what follows "Bearer" are shown alone too.
        pieces = re.split(r"""\\n|[\s,"]""", value)
        yield from (
            p
            for p in pieces
            if len(p) >= 16 and re.fullmatch(r"[\w+/=.-]+", p) and not _WORDS.fullmatch(p)
        )
    if "WEBHOOK" in name and "://" in value:
        yield from (piece for piece in value.split("/")[3:][-1:] if not _WORDS.fullmatch(piece))
    for user, password in _IN_URL.findall(value):
        # With its marks, in case the password alone is an ordinary word.
        yield from (password, unquote(password)) if could_be_a_key(password) else ()
        if password and not could_be_a_key(password):
            yield f"{user}:{password}@"
        elif not password and len(user) >= 16:
            yield user
    for paired in _IN_PAIR.findall(value):
        yield from (paired, unquote(paired)) if not _WORDS.fullmatch(paired) else ()


def discloses_a_secret(text: str) -> bool:
    """Whether a sentence gives a password, a key or a card's number, and does not just name one."""
    return _DISCLOSED.search(text) is not None

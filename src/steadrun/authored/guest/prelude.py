"""The functions that a tool's code finds without an import.

The code may get round them, so the host checks everything that it is handed.
"""

import base64
import json as jsonlib
import urllib.parse
from typing import Any

import wit_world  # type: ignore[import-not-found]

__all__ = [
    "ask_model",
    "ask_user",
    "call",
    "fetch",
    "history",
    "progress",
    "quote",
    "read_file",
    "secret",
    "sign",
    "subtasks",
    "write_file",
]

UNENCODABLE = "\ud800"
"""Ends each stand-in, so that hashing or encoding one fails, and gives no useless result."""


def dumped(value: object) -> str:
    text = jsonlib.dumps(value, ensure_ascii=False).replace("}}" + UNENCODABLE, "}}")
    return text.encode(errors="backslashreplace").decode()


def ask(kind: str, payload: object = None) -> Any:
    answer = jsonlib.loads(wit_world.host(kind, dumped(payload)))
    if "error" in answer:
        raise (PermissionError if answer["denied"] else RuntimeError)(answer["error"])
    return answer["value"]


def subtasks(*chains: object) -> Any:
    return ask("subtasks", chains)


def call(tool: str, /, **arguments: object) -> Any:
    return subtasks([{"tool": tool, "arguments": arguments}])[0]


def fetch(
    url: str,
    method: str = "GET",
    headers: object = None,
    params: object = None,
    json: object = None,
    text: object = None,
    auth: object = None,
) -> Any:
    if isinstance(auth, (tuple, list)):
        auth = dict(zip(("user", "password"), auth, strict=True))
    given = {"headers": headers, "params": params, "json": json, "text": text, "auth": auth}
    given = {name: value for name, value in given.items() if value is not None}
    return call("http_request", url=url, method=method.upper(), **given)


def read_file(path: object) -> Any:
    return call("file_read", path=str(path))


def write_file(path: object, content: str) -> Any:
    return call("file_write", path=str(path), content=content)


def ask_model(prompt: str) -> Any:
    return call("model_ask", prompt=prompt)


def ask_user(questions: object) -> Any:
    return call("user_ask", questions=questions)


def secret(name: str) -> str:
    return "{{secret:" + name + "}}" + UNENCODABLE


def sign(key: str, *messages: str | bytes, digest: str = "sha256", encoding: str = "hex") -> str:
    prefix, _, name = key.removesuffix("}}" + UNENCODABLE).partition("{{secret:")
    if not (name.isidentifier() and messages):
        raise ValueError('write sign(secret("NAME"), message)')
    if digest not in ("sha1", "sha256", "sha384", "sha512"):
        raise ValueError("digest must be sha1, sha256, sha384 or sha512")
    if encoding not in ("hex", "base64", "base64url"):
        raise ValueError("encoding must be hex, base64 or base64url")
    parts = (part.encode() if isinstance(part, str) else part for part in (prefix, *messages))
    packed = ",".join(base64.b64encode(part).decode() for part in parts)
    return secret(f"{name}|{digest}|{encoding}|{packed}")


def quote(text: object) -> str:
    return urllib.parse.quote(str(text), safe="")


def history() -> Any:
    return ask("history")


def progress(text: object) -> None:
    print(text)

"""The functions that a tool's code finds in the sandbox, and the guide that tells a model of them.

The code may get round these functions, so the host checks everything that `_host` is handed.
"""

PRELUDE = """
import json as _json

def _ask(kind, payload):
    return _json.loads(_host(kind, _json.dumps(payload)))

def subtasks(*chains):
    return _ask("subtasks", chains)

def _effect(tool, arguments):
    return subtasks([{"tool": tool, "arguments": arguments}])[0]

def call(tool, /, **arguments):
    return _effect(tool, arguments)

def fetch(url, method="GET", headers=None, params=None, json=None, text=None):
    given = {"headers": headers, "params": params, "json": json, "text": text}
    given = {name: value for name, value in given.items() if value is not None}
    return _effect("http_request", {"url": url, "method": method.upper(), **given})

def read_file(path):
    return _effect("file_read", {"path": path})

def write_file(path, content):
    return _effect("file_write", {"path": path, "content": content})

def ask_model(prompt):
    return _effect("model_ask", {"prompt": prompt})

def ask_user(questions):
    return _effect("user_ask", {"questions": questions})

def secret(name):
    return "{{secret:" + name + "}}"

def quote(text):
    return _ask("quote", str(text))

def history():
    return _ask("history", None)

def progress(text):
    print(text)
"""

GUIDE = """\
`code` is Python that defines `def run(...)`, takes the parameters by name and returns JSON data.
It runs in a sandbox with json, re, math, datetime, random, collections, itertools, csv, hashlib and
base64, and without yield, del, open(), the environment or sockets. These need no import:
- fetch(url, method="GET", headers=None, params=None, json=None, text=None) gives
  {"status", "headers", "text", "json"}. quote(text) escapes a part of a path.
- secret("NAME") stands for a key, in headers or params. Never write a key itself.
- read_file(path), write_file(path, content), call("other_tool", **arguments), progress(text).
- ask_model(prompt) gives text. Prefer ordinary code: use it only for a judgment of meaning, and
  state under which condition in `uses_model`.
- subtasks(chain, ...) runs lists of {"tool", "arguments"} side by side, each list in order, and
  gives the last result of each.
Expose the smallest `parameters` schema that does the job. Give one to three `examples`, as
{"arguments": {...}, "expected": ...}: each runs twice, so none may change anything. For an API,
record `source`: {"url", "limits", "authentication", "licence"}, or "unknown" for each."""

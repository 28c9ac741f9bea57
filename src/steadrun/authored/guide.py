"""What a model is told of the code that it is to write."""

GUIDE = """\
`code` is Python that defines `def run(...)`, takes the parameters by name and returns JSON data.
It runs in CPython with the standard library, and without packages, open(), the environment, threads
or sockets. time.sleep() waits, as after a 429. These need no import:
- fetch(url, method="GET", headers=None, params=None, json=None, text=None, auth=None) gives
  {"status", "headers", "text", "json"}. quote(text) escapes a part of a path.
- secret("NAME") stands for a key, in headers, params or auth. It cannot be encoded or hashed. Never
  write a key itself. auth=(user, secret("NAME")) is Basic, and OAuth 2 is auth={"token_url",
  "client_id", "client_secret", and if needed "scope" or "refresh_token"}. sign(secret("NAME"),
  message, digest="sha256", encoding="hex") stands for an HMAC, in headers or params.
- read_file(path), write_file(path, content), call("other_tool", **arguments), progress(text).
- ask_model(prompt) gives text. Prefer ordinary code: use it only for a judgment of meaning, and
  state under which condition in `uses_model`.
- subtasks(chain, ...) runs lists of {"tool", "arguments"} side by side, each list in order, and
  gives the last result of each. Sort a set before you make calls from it.
Expose the smallest `parameters` schema that does the job. Give one to three `examples`, as
{"arguments": {...}, "expected": ...}: each runs twice, so none may change anything. If it fetches,
expect only the keys that stay the same. For an API, record `source`: {"url", "limits",
"authentication", "licence"}, or "unknown" for each, and a "rate" such as "60/minute" to keep to."""

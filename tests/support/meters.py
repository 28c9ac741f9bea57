"""A loopback model that counts tokens as a vendor would, obeys output limits, and has a window."""

import json

from support.vendor import completion, failure

BYTES_PER_TOKEN = 4


class Meter:
    """`reply(messages, has_tools)` gives text, or a (name, arguments) call."""

    def __init__(self, reply, window=None, bytes_per_token=BYTES_PER_TOKEN):
        self._reply, self._window, self._rate = reply, window, bytes_per_token
        self.billed, self.largest, self.refused = 0, 0, 0

    def __call__(self, request):
        body = request.body
        read = int(
            len(json.dumps([body["messages"], body.get("tools", "")], ensure_ascii=False).encode())
            / self._rate
        )
        if self._window and read > self._window:
            self.refused += 1
            return failure(
                400, "This model's maximum context length is less.", "context_length_exceeded"
            )
        self.largest = max(self.largest, read)
        said = self._reply(body["messages"], "tools" in body)
        wanted = len(said) // 4 + 1 if isinstance(said, str) else 12
        written = min(wanted, body.get("max_completion_tokens") or body.get("max_tokens") or wanted)
        self.billed += read + written
        usage = {"prompt_tokens": read, "completion_tokens": written}
        if isinstance(said, str):
            return completion(
                said[: 4 * written], finish="length" if written < wanted else None, usage=usage
            )
        return completion(calls=[("x", said[0], json.dumps(said[1]))], usage=usage)

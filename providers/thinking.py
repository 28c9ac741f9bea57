"""Keeping out of a reply the thinking that a server without a parser for it leaves in the text."""

import re
from dataclasses import replace

from steadrun.providers.model import OnText, Reply

_MARKS = {
    "<think>": "</think>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_CLOSING_SIGN = re.compile(r"[>\]\u25b7]")
"""Every mark ends in one, so other pieces of a stream need no second look."""
# The chat template may have opened the block, in the prompt. A closing mark that is only
# mentioned is quoted, or stands in the middle of a line.
_UNOPENED_END = re.compile(
    r"(?:(?<=\n)|\A)(?:{0})|(?<![`'\" ])(?:{0})(?=\n|\{{)".format(
        "|".join(map(re.escape, _MARKS.values()))
    )
)


def answer_in(text: str) -> str:
    """Return what follows the thinking: nothing, if that never ended."""
    start = text.lstrip()
    for opening, closing in _MARKS.items():
        if start.startswith(opening):
            return answer_in(start.partition(closing)[2].lstrip())
    if found := _UNOPENED_END.search(text):
        before = text[: found.start()]
        if before.count("```") % 2 == 0 and not any(opening in before for opening in _MARKS):
            return text[found.end() :].lstrip()
    return text


def without_thinking(reply: Reply) -> Reply:
    if (answer := answer_in(reply.message.text)) == reply.message.text:
        return reply
    return replace(reply, message=reply.message.model_copy(update={"text": answer}))


class AnswerFeed:
    """Streams the answer alone. Text that turns out to have been thinking is replaced."""

    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._text = self._sent = ""
        self._plain = False

    def __call__(self, offset: int, piece: str) -> None:
        self._text += piece
        if self._plain and not _CLOSING_SIGN.search(self._text[-len(piece) - 2 :]):
            self._send(self._sent + piece, piece)
        elif not any(opening.startswith(self._text.lstrip()) for opening in _MARKS):
            answer = answer_in(self._text)
            self._plain = bool(answer)
            if answer.startswith(self._sent):
                self._send(answer, answer[len(self._sent) :])
            elif answer:
                self._send(answer, answer)
            else:
                self._sent = ""

    def _send(self, whole: str, new: str) -> None:
        self._sent = whole
        if new:
            self._on_text(len(whole) - len(new), new)

"""An HTML page as its text and links."""

import re
from html.parser import HTMLParser

_UNSHOWN = ("script", "style", "svg", "template")
_BLOCK = re.compile(r"p|div|br|li|tr|h[1-6]|pre|dt|dd|title|section|article|table|blockquote")


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden_by: str | None = None
        self._link, self._in_code = "", False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden_by = self._hidden_by or (tag if tag in _UNSHOWN else None)
        self._in_code |= tag == "pre"
        if tag == "a":
            self._link = dict(attrs).get("href") or ""
        self.parts.append("\n" if _BLOCK.fullmatch(tag) else " | " * (tag in ("td", "th")))

    def handle_endtag(self, tag: str) -> None:
        self._hidden_by = None if tag == self._hidden_by else self._hidden_by
        self._in_code &= tag != "pre"
        if tag == "a" and self._link and not self._link.startswith(("#", "data:", "javascript:")):
            self.parts.append(f" ({self._link})")
        self.parts.append("\n" * bool(_BLOCK.fullmatch(tag)))

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self.parts.append(data if self._in_code else re.sub(r"\s+", " ", data))


def text_of(html: str) -> str:
    page = _Page()
    try:
        page.feed(html)
        page.close()
    except AssertionError:  # How the parser meets a malformed declaration.
        return html
    return "\n".join(line.rstrip() for line in "".join(page.parts).split("\n") if line.strip())

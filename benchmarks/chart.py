"""The races as a bar chart, in SVG."""

from dataclasses import dataclass

LEFT, LONGEST, ROW, TOP = 215, 400, 52, 44
OURS, THEIRS = "#1f6feb", "#a9b1ba"


@dataclass(frozen=True)
class Bar:
    name: str
    ours: float
    theirs: float


def chart(bars: list[Bar]) -> str:
    scale = LONGEST / max(max(bar.ours, bar.theirs) for bar in bars)
    parts = [
        '<text x="12" y="25" font-weight="bold">Steps a second</text>',
        _bar(LEFT, 12, 17, OURS, "steadrun"),
        _bar(LEFT + 110, 12, 17, THEIRS, "best durable peer"),
    ]
    for index, bar in enumerate(bars):
        y = TOP + index * ROW
        parts += [
            f'<text x="12" y="{y + 23}">{bar.name}</text>',
            _bar(LEFT, y, bar.ours * scale, OURS, f"{bar.ours:.0f}"),
            _bar(LEFT, y + 19, bar.theirs * scale, THEIRS, f"{bar.theirs:.0f}"),
        ]
    size = f'width="{LEFT + LONGEST + 50}" height="{TOP + len(bars) * ROW}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


def _bar(x: float, y: float, width: float, colour: str, label: str) -> str:
    return (
        f'<rect x="{x}" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>'
        f'<text x="{x + width + 6:.0f}" y="{y + 13}">{label}</text>'
    )

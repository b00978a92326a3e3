"""Self-contained HTML pages: no scripts, nothing fetched, and every piece of text escaped."""

import html
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bearing_edge.arrays import Floats
from bearing_edge.text import printable

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }
table { border-collapse: collapse; margin: 1rem 0 } th, td { padding: .2rem .7rem; border-bottom: 1px solid #d8dde4 }
th { text-align: left } h2 { margin-top: 2.2rem; overflow-wrap: anywhere } figure { margin: 1rem 0 }
figcaption { color: #566 } svg { width: 100% } svg text { font-size: 12px; fill: #566 }
"""
_WIDTH, _HEIGHT, _MARGIN = 900, 150, 60


def element(tag: str, text: object) -> str:
    return f"<{tag}>{html.escape(printable(str(text)))}</{tag}>"


def page(title: str, body: Iterable[str]) -> str:
    policy = "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    head = f"<!doctype html><html lang=en><meta charset=utf-8>{policy}{element('title', title)}<style>{_STYLE}</style>"
    return "\n".join([head, element("h1", title), *body, "</html>"])


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        "".join(element("th", cell) for cell in headings),
        *("".join(element("td", cell) for cell in row) for row in rows),
    ]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def plot(
    caption: str, values: Floats, span: float, unit: str, marks: Mapping[str, Sequence[float]] | None = None
) -> str:
    """`values` from 0 to `span` along the x axis. Each pixel column shows its extremes, so no spike is lost."""
    values = np.nan_to_num(np.asarray(values, np.float64), posinf=0, neginf=0)
    starts = np.unique(np.linspace(0, len(values) - 1, _WIDTH).astype(int))
    low, high = float(values.min()), float(values.max())
    extremes = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)]).ravel()
    xs, ys = np.repeat(starts, 2) * _WIDTH / max(len(values) - 1, 1), _HEIGHT * (high - extremes) / (high - low or 1)
    parts = []
    for name, places in (marks or {}).items():
        columns = [f"{_WIDTH * place / span:.0f}" for place in places if place < span]
        parts += [f'<path d="M{x} 0V{_HEIGHT}" stroke="#d9480f" stroke-dasharray="3 3"/>' for x in columns]
        parts += [f'<text x="{x}" y="-5" text-anchor="middle">{html.escape(name)}</text>' for x in columns[:1]]
    points = " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(xs, ys, strict=True))
    parts.append(f'<polyline fill="none" stroke="#1c5d99" points="{points}"/>')
    parts += [f'<text x="-6" y="{y}" text-anchor="end">{value:.3g}</text>' for y, value in ((8, high), (_HEIGHT, low))]
    for tick in range(5):
        label = f"{span * tick / 4:.4g} {html.escape(unit) * (tick == 4)}"
        parts.append(f'<text x="{_WIDTH * tick // 4}" y="{_HEIGHT + 18}" text-anchor="middle">{label}</text>')
    frame = f"{-_MARGIN} -20 {_WIDTH + 2 * _MARGIN} {_HEIGHT + 45}"
    return f'<figure>{element("figcaption", caption)}<svg viewBox="{frame}" role="img">{"".join(parts)}</svg></figure>'

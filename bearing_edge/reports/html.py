"""Self-contained HTML pages: no scripts, nothing fetched, and every piece of text escaped."""

import html
from collections.abc import Iterable, Sequence

from bearing_edge.text import printable

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }
table { border-collapse: collapse; margin: 1rem 0 } th, td { padding: .2rem .7rem; border-bottom: 1px solid #d8dde4 }
th { text-align: left } h2 { margin-top: 2.2rem; overflow-wrap: anywhere } figure { margin: 1rem 0 }
figcaption { color: #566 } svg { width: 100% } svg text { font-size: 12px }
"""


def element(tag: str, text: object, attributes: str = "") -> str:
    """`text` is escaped. `attributes` are not, and never come from a user."""
    return f"<{tag}{attributes and ' '}{attributes}>{html.escape(printable(str(text)))}</{tag}>"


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

"""Plots as inline SVG, so that a report needs no plotting library on a device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bearing_edge.arrays import Floats
from bearing_edge.reports.html import element

_WIDTH, _HEIGHT, _MARGIN = 900, 150, 60
_COLOURS = ("#1c5d99", "#d9480f")


@dataclass(frozen=True)
class _Frame:
    """The ranges of the two axes."""

    left: float
    right: float
    low: float
    high: float

    def x(self, value: float) -> str:
        return f"{_WIDTH * (value - self.left) / (self.right - self.left or 1):.0f}"

    def y(self, value: float) -> str:
        return f"{_HEIGHT * (self.high - value) / (self.high - self.low or 1):.0f}"

    def points(self, xs: Sequence[float], ys: Sequence[float]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in zip(xs, ys, strict=True))

    def figure(self, caption: str, ticks: Mapping[float, str], shapes: Sequence[str]) -> str:
        labels = [_text(f"{self.high:.3g}", -6, 8, "end"), _text(f"{self.low:.3g}", -6, _HEIGHT, "end")]
        labels += [_text(label, self.x(place), _HEIGHT + 18) for place, label in ticks.items()]
        box = f"{-_MARGIN} -20 {_WIDTH + 2 * _MARGIN} {_HEIGHT + 45}"
        drawing = f'<svg viewBox="{box}" role="img">{"".join([*shapes, *labels])}</svg>'
        return f"<figure>{element('figcaption', caption)}{drawing}</figure>"


def _text(text: str, x: object, y: object, anchor: str = "middle", colour: str = "#566") -> str:
    return element("text", text, f'x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}"')


def _dashed(path: str) -> str:
    return f'<path d="{path}" stroke="{_COLOURS[1]}" stroke-dasharray="3 3"/>'


def trace(
    caption: str, values: Floats, span: float, unit: str, marks: Mapping[str, Sequence[float]] | None = None
) -> str:
    """`values` from 0 to `span` along the x axis. Each pixel column shows its extremes, so no spike is lost."""
    values = np.nan_to_num(np.asarray(values, np.float64), posinf=0, neginf=0)
    frame, shapes = _Frame(0, span, float(values.min()), float(values.max())), []
    for name, places in (marks or {}).items():
        columns = [frame.x(place) for place in places if place < span]
        shapes += [_dashed(f"M{x} 0V{_HEIGHT}") for x in columns] + [_text(name, x, -5) for x in columns[:1]]
    starts = np.unique(np.linspace(0, len(values) - 1, _WIDTH).astype(int))
    extremes = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
    points = frame.points((np.repeat(starts, 2) * span / max(len(values) - 1, 1)).tolist(), extremes.ravel().tolist())
    shapes.append(f'<polyline fill="none" stroke="{_COLOURS[0]}" points="{points}"/>')
    ticks = {span * tick / 4: f"{span * tick / 4:.5g} {unit * (tick == 4)}" for tick in range(5)}
    return frame.figure(caption, ticks, shapes)


def curves(
    caption: str, steps: Sequence[object], series: Mapping[str, Sequence[float]], limit: float | None = None
) -> str:
    """One or two named series, each with a value for every one of `steps`, on an axis that starts at 0."""
    highest = max(limit or 0, *map(max, series.values()))
    frame, places = _Frame(0, len(steps) - 1, 0, highest), range(len(steps))
    shapes = [] if limit is None else [_dashed(f"M0 {frame.y(limit)}H{_WIDTH}")]
    for number, (name, values) in enumerate(series.items()):
        points, colour = frame.points(places, values), _COLOURS[number]
        shapes.append(f'<polyline fill="none" stroke="{colour}" stroke-width="2" points="{points}"/>')
        shapes.append(_text(name, _WIDTH * number, -8, "end" if number else "start", colour))
    return frame.figure(caption, {place: str(steps[place]) for place in places[:: len(steps) // 12 + 1]}, shapes)

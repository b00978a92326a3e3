"""What names and header lines say about time, rate and unit."""

import re
import unicodedata
from collections.abc import Iterable

from bearing_edge.signal.units import canonical_unit

RATE_NAMES = frozenset(
    {"fs", "sr", "srate"}
    | {f"{a}{b}{c}" for a in ("sample", "sampling") for b in ("rate", "freq", "frequency") for c in ("", "hz")}
)
_TICKS = {"s": 1.0, "sec": 1.0, "secs": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3}
_TICKS |= {
    "millis": 1e-3,
    "milliseconds": 1e-3,
    "us": 1e-6,
    "μs": 1e-6,
    "micros": 1e-6,
    "microseconds": 1e-6,
    "ns": 1e-9,
}
_TIME_WORDS = {"t", "time", "times", "timestamp", "datetime", "zeit", "temps", "tiempo", "tempo", "elapsed"}
_QUALIFIERS = {"in", "stamp", "date", "relative", "rel", "utc", "unix", "epoch", "sample"}
_RATE_LINE = re.compile(
    r"(?:sampl(?:e|ing)[ _-]?(?:rate|freq(?:uency)?)|abtastrate|\bfs)"
    r"(?:[ _(\[]*(?P<before>k?(?:hz|s/s))[)\]]?)?[\s:=,;|\"]+"
    r"(?P<number>\d+(?:[.,]\d+)?(?:e\+?\d+)?)\s*[,;\"]*\s*(?P<after>k?(?:hz|s/s))?[\s,;\"]*(?!\s*[\d.,])",
    re.IGNORECASE,
)
_UNIT_LINE = re.compile(r"\bunits?[\s:=,;|\"]+([^\s,;|\"]+)[\s,;|\"]*$", re.IGNORECASE)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def key_of(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return "".join(_words(name))


def is_time_name(name: str) -> bool:
    words = set(_words(name)) - _QUALIFIERS
    if words & _TIME_WORDS:
        return words <= _TIME_WORDS | _TICKS.keys()
    return key_of(name) in ("seconds", "sec", "millis", "micros", "xvalue")


def is_index_name(name: str) -> bool:
    return key_of(name) in ("index", "idx", "n", "no", "nr", "row", "sample", "sampleindex", "unnamed0", "indexlevel0")


def seconds_per_tick(name: str) -> float | None:
    return next((_TICKS[word] for word in _words(name) if word in _TICKS), None)


def unit_in(name: str) -> str | None:
    """From `Accel (g)`, `x [m/s^2]` or `accel_g`."""
    name = unicodedata.normalize("NFKC", name)
    bracketed = re.search(r"[(\[]([^)\]]+)[)\]]\s*$", name)
    return canonical_unit(
        bracketed[1] if bracketed else re.split(r"[\s_]", name.strip())[-1] if re.search(r"\w[\s_]", name) else ""
    )


def stated_rate(lines: Iterable[str]) -> float | None:
    """From a line such as `Sample rate: 25.6 kHz`. None if there is none, or if two lines disagree."""
    rates = set()
    for found in filter(None, map(_RATE_LINE.search, lines)):
        kilo = (found["after"] or found["before"] or "").lower().startswith("k")
        # 25,600 Hz and 25.600 Hz can only be thousands: no vibration is sampled at 25.6 Hz.
        grouped = not kilo and re.fullmatch(r"\d{1,2}[.,]\d{3}", found["number"])
        number = re.sub(r"[.,]", "", found["number"]) if grouped else found["number"].replace(",", ".")
        rates.add(round(float(number) * (1000 if kilo else 1), 6))
    return rates.pop() if len(rates) == 1 else None


def stated_unit(lines: Iterable[str]) -> str | None:
    units = {canonical_unit(found[1]) for found in map(_UNIT_LINE.search, lines) if found}
    return units.pop() if len(units) == 1 else None

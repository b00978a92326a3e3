"""Dates and times as files write them. One that could be read in two ways is passed over."""

import re
from datetime import datetime, timezone

_YEARS = range(1990, 2100)  # a clock that was never set says 1904, 1970 or 1980
_UNIX_SECONDS = (1e9, 4e9)  # 2001 to 2096


def plausible(moment: object) -> datetime | None:
    return moment if isinstance(moment, datetime) and moment.year in _YEARS else None


def from_unix(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, timezone.utc) if _UNIX_SECONDS[0] < seconds < _UNIX_SECONDS[1] else None


def parse_moment(text: str) -> datetime | None:
    """None unless it has a whole date and a time of day. 01/02/2026 may be in January or February, so it is None."""
    text = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", text.strip(" \t\"'[]"))
    if not re.search(r"\d:\d\d", text) or not 12 < len(text) < 64 or re.fullmatch(r"[\d:.,]+", text):
        return None
    if re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{3}|\.\d{6})?([+-]\d\d:\d\d)?", text):
        try:
            return plausible(datetime.fromisoformat(text))
        except ValueError:
            return None
    from dateutil.parser import parse

    year_first = bool(re.match(r"\d{4}", text))
    dotted = bool(re.match(r"\d\d?\.\d\d?\.\d", text))  # always day first
    try:
        # A part that is missing or in doubt makes the two readings differ.
        first, second = (
            parse(text, default=default, dayfirst=day_first, tzinfos=lambda _, offset: offset)
            for default, day_first in ((datetime(2000, 1, 1), dotted), (datetime(2004, 3, 3), not year_first))
        )
    except (ValueError, OverflowError):
        return None
    year_in_doubt = re.match(r"\d\d[-/]\d\d[-/]\d\d(?!\d)", text)
    return plausible(first) if first == second and not year_in_doubt else None

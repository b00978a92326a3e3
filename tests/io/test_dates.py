"""A date means the same in a file's name and in its header."""

import os
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bearing_edge.io import ReadOptions, read_recording
from bearing_edge.io.dates import AmbiguousDateError, certain, date_in, parse_moment
from bearing_edge.io.times import time_of


@given(
    st.dates(datetime(2011, 1, 1).date(), datetime(2025, 12, 31).date()),
    st.sampled_from(["%d_%m_%Y", "%m_%d_%Y", "%Y_%m_%d", "%d_%m_%y", "%m_%d_%y"]),
    st.sampled_from("./-"),
)
def test_names_and_headers_agree(day, form, mark):
    text = f"{day:{form}} 10:20:30".replace("_", mark)
    in_name, in_header = certain(date_in(text)), certain(parse_moment(text))
    assert (in_name and in_name.date()) == (in_header and in_header.date())
    assert in_name is None or in_name.date() == day


@pytest.mark.parametrize("mark", "./")
def test_an_open_date_in_a_header_is_settled_or_asked_about(tmp_path, mark):
    def time(name, dates=None, written=datetime(2026, 9, 20)):
        (path := tmp_path / name).write_text(f"Date: 03{mark}04{mark}2026 10:20:30\nx\n" + "0.5\n-0.25\n" * 50)
        os.utime(path, (written.timestamp(),) * 2)
        found, source = time_of(path, read_recording(path, ReadOptions(1000)).start, dates)
        return found.replace(tzinfo=None), source

    march, april = (datetime(2026, 3, 4, 10, 20, 30), "file"), (datetime(2026, 4, 3, 10, 20, 30), "file")
    assert time("a.csv", "month-first") == march
    assert time("a.csv", "day-first") == april
    assert time("2026-04-03.csv") == april
    assert time("a.csv", written=datetime(2026, 3, 4, 10, 21)) == march
    with pytest.raises(AmbiguousDateError, match="--dates day-first"):
        time("a.csv")

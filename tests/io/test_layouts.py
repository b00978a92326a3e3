"""Text as loggers, oscilloscopes, serial monitors and LabVIEW lay it out."""

from datetime import datetime, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bearing_edge import InputError
from bearing_edge.io import list_channels

X, Y, Z = np.random.default_rng(2).normal(size=(3, 400)).round(4)
COUNT = np.arange(400)


def rows(form, *columns):
    return [form.format(*row) for row in zip(*columns, strict=True)]


def assert_same(found, expected):
    np.testing.assert_array_equal(found.read(), np.float32(expected))


@pytest.mark.parametrize(
    ("form", "channel", "unit"),
    [
        ("acc:{},{},{}", "0", None),
        ("acc: {}, {}, {}", "acc.0", None),
        ("acc {},{},{}", "0", None),
        ("X:{},Y:{},Z:{}", "x", None),
        ("X: {}, Y: {}, Z: {} m/s^2", "x", "m/s2"),
        ("X: {}  Y: {}  Z: {}  m/s^2 ", "x", "m/s2"),
        ("ax={} ay={} az={}", "ax", None),
        ("ax1:{}\tay1:{}\taz1:{}", "ax1", None),
        ("X = {}g; Y = {}g; Z = {}g", "x", "g"),
        ("Sensor 1: {}, Sensor 2: {}, Sensor 3: {}", "sensor 1", None),
        ("({}, {}, {})", "0", None),
        ("[{},{},{}]", "0", None),
        ("A{},{},{}", "0", None),
        ("X{} Y{} Z{}", "x", None),
        ("{},{},{};", "0", None),
        ('{{"x": {}, "y": {}, "z": {}}}', "x", None),
        ("12:00:00.123 -> {},{},{}", "1", None),
        ("12:00:00.123 -> {}\t{}\t{}", "1", None),
        ("12:00:00.123 -> X:{} Y:{} Z:{}", "x", None),
        ("[2026-01-02 12:00:00.123] {};{};{}", "1", None),
        ("2026-01-02 12:00:00,123 {},{},{}", "1", None),
    ],
)
@pytest.mark.parametrize("above", [[], ["ets Jun  8 2016 00:22:57", "Sensor found", "23,0.11"]])
def test_the_first_axis_is_found_behind_a_label_or_a_time(read_text, tmp_path, form, channel, unit, above):
    found = read_text(above + rows(form, X, Y, Z), sample_rate=1000, channel=channel)
    assert_same(found, X)
    assert (found.unit, len(list_channels(tmp_path / "export.csv"))) == (unit, 3)


def test_a_devices_timer_comes_before_the_terminals_clock(read_text):
    assert read_text(rows("10:00:00.{:03} -> t_us={} x={}", COUNT // 100 * 31, COUNT * 250, X)).sample_rate == 4000


def test_settings_under_their_names(read_text):
    found = read_text(["fs,unit", "6400,g", "x,y", *rows("{},{}", X, Y)], channel="x")
    assert (found.sample_rate, found.unit) == (6400, "g")


def test_units_beside_each_value(read_text):
    found = read_text(["when,acc", *rows("{} ms,{} g", COUNT / 4, X)])
    assert (found.channel, found.sample_rate, found.unit, len(found)) == ("acc", 4000, "g", 400)


def test_a_printed_header_and_labels_with_decimal_commas(read_text):
    assert_same(read_text(rows("10:00:00.1 -> {},{}", ["x", *X], ["y", *Y]), sample_rate=1000, channel="x"), X)
    assert_same(read_text([r.replace(".", ",") for r in rows("X:{};Y:{}", X, Y)], sample_rate=1000, channel="x"), X)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*rows("X:{},Y:{}", X, Y), "X:0.1,"], "line 401 isn't like the others.*truncated"),
        ([line for pair in zip(rows("X: {}", X), rows("Y: {}", Y), strict=True) for line in pair], "take turns"),
        (["axis,value", *rows("{},{}", ["x", "y"] * 200, X)], "take turns among x, y"),
        (["Frequency (Hz),Amplitude", *rows("{},{}", COUNT / 2, abs(X))], "spectrum"),
        (["count,x", *rows("{},{}", COUNT + 5 * (COUNT >= 300), X)], "gap after sample 300"),
        (["foo,x", *rows("{},{}", COUNT + (COUNT >= 30), X)], "gap after sample 30"),
        (["time,seq,x", *rows("{},{},{}", COUNT / 1000, (COUNT + (COUNT >= 300)) % 256, X)], "gap after sample 300"),
        (["x,y", *rows("{},{}", X, Y), "y,x", *rows("{},{}", Y, X)], "line 402"),
        (["fs=1000", "x", *map(str, X), "fs=2000", "x", *map(str, X)], "changes after sample 400"),
    ],
)
def test_what_would_be_misread_is_refused(read_text, tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_text(lines, sample_rate=1000, channel="x")


@pytest.mark.parametrize("comment", ["pump run", "# start", '"run 2, cold"'])
@pytest.mark.parametrize(("form", "mark"), [("{}", "\t"), ("{}", ","), ("{},{}", ","), ("{};{}", ";"), ("{}  {}", " ")])
@pytest.mark.parametrize("row", [0, 200, 399])
def test_a_comment_after_a_row(read_text, form, mark, comment, row):
    lines = rows(form, X, Y)
    lines[row] += mark + comment
    assert_same(read_text(lines, sample_rate=1000, channel="0"), X)


def test_comments_after_all_but_the_first_rows(read_text):
    lines = rows("{},{}{}", X, Y, [""] * 5 + [",running"] * 395)
    assert_same(read_text(["x,y,note", *lines], sample_rate=1000, channel="x"), X)


@pytest.mark.parametrize(
    ("name", "values", "rate"),
    [
        ("", COUNT / 8000, 8000),
        ("Tijd", COUNT / 8000 + 5, 8000),
        ("时间", COUNT / 8000, 8000),
        ("x (ms)", COUNT / 8, 8000),
        ("timeMs", COUNT / 8, 8000),
        ("Time (s) - Dev1/ai0", COUNT / 8000, 8000),
        ("micros", (COUNT * 125 + 2**32 - 20_000) % 2**32, 8000),
        ("timestamp", COUNT * 125 + 1_767_225_600_000_000, 8000),
        ("Time (min)", COUNT / 8000 / 60, 8000),
        ("when", np.floor(COUNT / 8) / 1000, 8000),
        ("ms", COUNT // 8 + 5000, 8000),
        ("tick", COUNT, None),
        ("id", (COUNT + 200) % 256, None),
        ("packet", COUNT // 32, None),
    ],
)
def test_times_and_counters_under_any_name_are_no_channels(read_text, name, values, rate):
    found = read_text([f"{name},acc", *rows("{},{}", values, X)], sample_rate=None if rate else 500)
    assert (found.channel, found.sample_rate) == ("acc", rate or 500)


def test_a_steady_run_up_and_a_slow_wave_are_channels(read_text):
    lines = ["rpm,slow,acc", *rows("{},{:.6f},{}", 600 + COUNT, np.sin(COUNT / 400), X)]
    assert_same(read_text(lines, sample_rate=1000, channel="rpm"), 600 + COUNT)
    assert len(read_text(lines, sample_rate=1000, channel="slow")) == 400


@pytest.mark.parametrize("period", [240, 256, 1280, 10_000])
def test_a_clean_sine_is_no_time_vector(read_text, period):
    wave = np.sin(2 * np.pi * COUNT / period).round(5)
    assert_same(read_text(["wave,acc", *rows("{},{}", wave, X)], sample_rate=1000, channel="wave"), wave)


def labview(segments=1, x_columns="One", mark="\t", decimal=".", pause=0.0, restart=False, step=1 / 6400):
    def number(value, form="{:.6f}"):
        return form.format(value).replace(".", decimal)

    def line(key, first, second):
        return mark.join([key, first, *[""] * (x_columns == "Multi"), second, ""])

    lines = [f"LabVIEW Measurement{mark}", f"X_Columns{mark}{x_columns}", f"Date{mark}2026/03/04"]
    lines += [f"Time{mark}09:00:00", f"***End_of_Header***{mark}"]
    for index, part in enumerate(np.split(COUNT, segments)):
        start = part[0] * step + index * pause
        clock, origin = "10:00:" + number(start, "{:09.6f}"), 0 if restart else start
        lines += [mark, mark.join(["Channels", "2", "", ""]), line("Samples", str(len(part)), str(len(part)))]
        lines += [line("Date", "2026/03/04", "2026/03/04"), line("Time", clock, clock)]
        lines += [line("Y_Unit_Label", "g", "m/s^2"), line("X_Dimension", "Time", "Time")]
        lines += [line("X0", *[number(origin, "{:.16E}")] * 2), line("Delta_X", *[number(step)] * 2)]
        lines += [f"***End_of_Header***{mark * 3}"]
        lines += [mark.join(["X_Value", "DE", *["X_Value"] * (x_columns == "Multi"), "FE", "Comment"])]
        for at in part:
            time = "" if x_columns == "No" else number(origin + (at - part[0]) * step)
            fields = [time, number(X[at]), *[time] * (x_columns == "Multi"), number(Y[at])]
            lines.append(mark.join(fields + ["cold start"] * int(at == part[0] and index % 2 == 0)))
    return lines


@given(
    segments=st.sampled_from([1, 2, 20]),
    x_columns=st.sampled_from(["One", "No", "Multi"]),
    marks=st.sampled_from([("\t", "."), ("\t", ","), (",", ".")]),
    restart=st.booleans(),
)
def test_labview_in_each_of_its_settings(read_text, segments, x_columns, marks, restart):
    lines = labview(segments, x_columns, *marks, restart=restart)
    for channel, values, unit in [("DE", X, "g"), ("FE", Y, "m/s2")]:
        found = read_text(lines, newline="\r\n", channel=channel)
        assert_same(found, values)
        assert (found.sample_rate, found.unit, found.time) == (6400, unit, datetime(2026, 3, 4, 10))


@pytest.mark.parametrize("x_columns", ["One", "No"])
@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("segments", [2, 10])
def test_labview_segments_with_pauses_are_not_joined(read_text, x_columns, restart, segments):
    with pytest.raises(InputError, match=f"gap in time after sample {400 // segments}"):
        read_text(labview(segments, x_columns, pause=0.5, restart=restart), channel="DE")


def beside(settings, lines):
    return [f"{setting},,{line}" for setting, line in zip(settings + [","] * len(lines), lines, strict=False)]


TIMES = COUNT / 50_000 - 0.004
OSCILLOSCOPES = {
    "settings beside the names": ["X,CH1,Start,Increment,", "Sequence,mV,-4e-3,2e-05", *rows("{},{},", COUNT, X)],
    "numbered channels": ["x-axis,1", "second,mV", *rows("{:+.6E},{:+E}", TIMES, X)],
    "settings above": [
        *["Model,MSO", "Horizontal Units,s", "Sample Interval,2e-05", "Vertical Units,mV", "", "TIME,CH1"],
        *rows("{:.4e},{}", TIMES, X),
    ],
    "settings alone": ["Sample Rate,50.00kSa/s", "Vertical Units,mV", "Source,CH1", *map(str, X)],
    "settings on the left": beside(
        ["Record Length,400", "Vertical Units,mV", "Horizontal Units,ms", "Source,CH1"],
        rows("{:.3f},{},", TIMES * 1000, X),
    ),
    "units below the names": ["Time,Channel A", "(us),(mV)", "", *rows("{:.3f},{}", TIMES * 1e6, X)],
}


@pytest.mark.parametrize("name", OSCILLOSCOPES)
def test_oscilloscopes(read_text, name):
    found = read_text(OSCILLOSCOPES[name])
    assert_same(found, X)
    assert (found.sample_rate, found.unit) == (50_000, "mV")


@pytest.mark.parametrize(
    ("header", "channel", "unit"),
    [
        (["acc_h,acc_V"], "1", None),
        (["Accel (H),Accel (V)"], "1", None),
        (["a,voltage_v"], "1", "V"),
        (["a,AI 1 (V)"], "1", "V"),
        (["a,acc_m_s2"], "1", "m/s2"),
        (["a,acc [m/(s^2)] raw"], "1", "m/s2"),
        (["a,acc", "-,g"], "acc", "g"),
        (["a,acc (g)", "---,---"], "acc", "g"),
        (["speed,acc", "rpm,m·s⁻²"], "acc", "m/s2"),
        (["# units: g, range: 16", "a,b"], "1", "g"),
        (["Unit,g", "Gain,10", "a,b"], "1", "g"),
        (["Volts/Unit,1,1", "a,b"], "1", None),
    ],
)
def test_units_in_headers(read_text, header, channel, unit):
    assert read_text([*header, *rows("{},{}", X, Y)], sample_rate=1000, channel=channel).unit == unit


@pytest.mark.parametrize(("mark", "decimal"), [(",", "."), (", ", "."), (";", ","), ("\t", "."), (" ", ".")])
@pytest.mark.parametrize("repeats", [1, 40])
def test_samples_along_the_rows(read_text, mark, decimal, repeats):
    x, y = (mark.join(map(str, np.tile(values, repeats))).replace(".", decimal) for values in (X, Y))
    assert_same(read_text([x + mark], sample_rate=1000), np.tile(X, repeats))
    found = read_text(["Sample rate: 2 kHz", f"de{mark}{x}", f"fe{mark}{y}"], channel="fe")
    assert_same(found, np.tile(Y, repeats))
    assert found.sample_rate == 2000


@pytest.mark.parametrize("shape", [(20, 48), (300, 128), (17, 4096), (17, 20_000)])
@pytest.mark.parametrize("header", [False, True])
def test_a_window_in_each_row_is_not_read_down_the_columns(read_text, shape, header):
    lines = [",".join(map(str, row)) + ",inner" * header for row in np.resize(X[:397], shape)]
    names = ",".join(f"s{column}" for column in range(shape[1])) + ",label"
    with pytest.raises(InputError, match="windows of samples"):
        read_text([names] * header + lines, sample_rate=1000, channel="0")


def test_short_windows_are_told_from_channels_by_which_way_the_wave_runs(read_text):
    wave = np.convolve(np.random.default_rng(3).normal(size=6407), np.ones(8), "valid").round(3)
    with pytest.raises(InputError, match="windows of samples"):
        read_text([",".join(map(str, row)) for row in wave.reshape(200, 32)], sample_rate=1000, channel="0")
    lines = [",".join(map(str, row)) for row in wave.reshape(32, 200).T]
    assert_same(read_text(lines, sample_rate=1000, channel="0"), wave[:200])


def test_many_channels_with_times_are_no_windows(read_text):
    lines = [f"{row / 2000}," + ",".join(map(str, np.roll(X, -row)[:100])) for row in range(50)]
    assert_same(read_text(lines, channel="1"), X[:50])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Date: 2026-03-04 10:20:30", "x"], datetime(2026, 3, 4, 10, 20, 30)),
        (["# Date;14.03.2026", "# Time;10:20:30", "x"], datetime(2026, 3, 14, 10, 20, 30)),
        (["# Date;04.03.2026", "# Time;10:20:30", "x"], None),
        (["Start time: 3/24/2026 1:20 PM", "x"], datetime(2026, 3, 24, 13, 20)),
        (["Start: 2026-03-04T10:20:30Z", "x"], datetime(2026, 3, 4, 10, 20, 30, tzinfo=timezone.utc)),
        (["Date: 4 Mar 2026 12:20:30 UTC+2", "x"], datetime(2026, 3, 4, 10, 20, 30, tzinfo=timezone.utc)),
        (["Date: 03/04/2026 10:20:30", "x"], None),
        (["Date: 2026-03-04", "x"], None),
        (["Calibration date: 2020-01-01 10:00:00", "Time: 10:20:30", "x"], None),
        (["Date: 1904/01/01 00:00:00", "x"], None),
    ],
)
def test_when_it_began(read_text, lines, expected):
    assert read_text([*lines, *map(str, X)], sample_rate=1000).time == expected


@pytest.mark.parametrize(
    ("form", "zone"),
    [("2026-01-01 00:00:00.{:03}", None), ("01.01.2026;00:00:00.{:03}", None), ("1767225600.{:03}", 0)],
)
def test_a_column_of_timestamps_says_when_it_began(read_text, form, zone):
    found = read_text(rows(form + ";{}", COUNT, X))
    assert (found.sample_rate, found.time) == (1000, datetime(2026, 1, 1, tzinfo=timezone.utc if zone == 0 else None))


@pytest.mark.parametrize("encoding", ["gbk", "cp932", "cp1251"])
def test_a_header_in_another_code_page_does_not_hide_the_numbers(read_text, encoding):
    header = "Время,Ускорение" if encoding == "cp1251" else "時間,加速度"
    assert_same(read_text([header, *rows("{},{}", COUNT / 2000, X)], encoding), X)


@pytest.mark.parametrize(
    ("head", "form"),
    [(["x y", "0.5"], "{} {}"), (["        0.2500"], "{:.4f} {:.4f}"), (["A,,"], "A,{},{}"), (["x", '""'], "{}")],
)
def test_a_first_row_that_lacks_a_cell_is_no_header(read_text, head, form):
    with pytest.raises(InputError, match=f"line {len(head)}"):
        read_text([*head, *rows(form, X, X)], sample_rate=1000, channel="1" if form != "{}" else None)


@pytest.mark.parametrize(
    ("first", "said"),
    [("5,Y:0.25", True), ("X:ovf,Y:0.25", True), ("X:0.5,Y:0.25 go", True), ("0.25", True), ("Found at 68", False)],
)
def test_a_first_labelled_line_is_not_left_out_in_silence(read_text, caplog, first, said):
    assert_same(read_text([first, *rows("X:{},Y:{}", X, X)], sample_rate=1000, channel="Y"), X)
    assert (first in caplog.text) == said

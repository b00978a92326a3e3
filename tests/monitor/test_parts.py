import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bearing_edge import InputError
from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.diagnosis.evidence import Health
from bearing_edge.monitor.alarms import Alarms
from bearing_edge.monitor.config import Alarm, Broker, Mqtt, read_config
from bearing_edge.monitor.inbox import Chunk, Inbox
from bearing_edge.monitor.messages import MessageStream, decode_speed
from bearing_edge.monitor.segments import Segmenter

STATES = {
    "h": "healthy",
    "f": "fault",
    "a": "abnormal",
    "s": "stopped",
    "x": "sensor_fault",
    "n": "no_data",
    "m": "healthy",
}
POINT = '[[points]]\nname = "a"\nbearing = 6205\nrpm = 1500\nsource = { kind = "stdin", sample_rate = 12000 }\n'


@pytest.mark.parametrize(
    ("verdicts", "seconds", "expected"),
    [
        ("hfhhffhhhfffhhh" * 3, 1, []),
        ("hhffff", 1, [(5, "raised", "fault")]),
        ("fffhff", 1, [(5, "raised", "fault")]),
        ("ffff" + "hhhhhf" * 3 + "hhhhhh", 1, [(3, "raised", "fault"), (27, "cleared", "fault")]),
        ("ffff" + "m" * 20, 1, [(3, "raised", "fault")]),  # healthy, but barely
        ("aaaaffffaaaa", 1, [(3, "raised", "abnormal"), (7, "updated", "fault")]),
        ("ffff" + "s" * 20 + "xxxx", 1, [(3, "raised", "fault"), (27, "raised", "sensor_fault")]),
        ("hnnh", 1, [(1, "raised", "no_data"), (3, "cleared", "no_data")]),
        ("hfhfff", 600, [(5, "raised", "fault")]),
        ("f" * 9, 0.5, [(7, "raised", "fault")]),
    ],
)
def test_alarms_need_persistence_and_clear_with_hysteresis(verdicts, seconds, expected):
    alarms, rules, found = Alarms(), Alarm(raise_after=4, clear_after=6), []
    for index, letter in enumerate(verdicts):
        diagnosis = Assessment(STATES[letter], health=Health(0.9, "", 0, None) if letter == "m" else None)
        found += [(index, change.change, change.state) for change in alarms.take(diagnosis, seconds, rules)]
    assert found == expected


def chunk(samples, rate=1000, **options):
    return Chunk("a", np.asarray(samples, np.float32), rate, 0.0, **options)


@given(st.lists(st.integers(0, 3500), max_size=12))
def test_segments_do_not_depend_on_the_chunks(cuts):
    signal, segmenter = np.random.default_rng(0).normal(size=3500).astype(np.float32), Segmenter(1)
    pieces = [chunk(piece) for piece in np.split(signal, sorted(cuts))] + [chunk([], last=True)]
    segments = [segment for piece in pieces for segment in segmenter.feed(piece)]
    np.testing.assert_array_equal([segment.samples for segment in segments], signal[:3000].reshape(3, -1))


def test_a_gap_is_counted_and_never_spliced():
    segmenter, pieces = Segmenter(1), [chunk([1] * 1500), chunk([2] * 700, after_gap=True), chunk([2] * 400, last=True)]
    segments = [segment for piece in pieces for segment in segmenter.feed(piece)]
    assert [(set(s.samples), s.follows_on) for s in segments] == [
        ({1}, False),
        ({2}, False),
    ]
    assert segmenter.gaps == 1


def test_a_full_queue_drops_counts_and_marks_the_gap():
    inbox = Inbox(seconds=2)
    for _ in range(5):
        inbox.offer(chunk([0] * 1000))
    inbox.offer(Chunk("b", np.zeros(5, np.float32), 1000, 0))
    assert ([c.point for c in inbox.take(0)], inbox.dropped) == (["a", "a", "b"], {"a": 3000})
    inbox.offer(chunk([0]))
    assert inbox.take(0)[0].after_gap


def test_numbered_messages_show_their_gaps_and_repeats():
    stream = MessageStream("a", Mqtt(topic="t", sample_rate=1000, format="int16", indexed=True))
    chunks = [
        stream.chunk(index.to_bytes(8, "little") + np.int16([16_384, -32_768]).tobytes()) for index in (0, 2, 2, 6, 0)
    ]
    assert [c and c.after_gap for c in chunks] == [False, False, None, True, True]
    assert chunks[0].samples.tolist() == [0.5, -1]


JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=4)


@given(
    st.sampled_from(["json", "int32"]),
    st.binary(max_size=30)
    | st.dictionaries(st.sampled_from(["samples", "index", "rpm", "sample_rate"]), JSON)
    .map(json.dumps)
    .map(str.encode),
)
def test_a_malformed_message_is_bad_input_and_nothing_worse(sample_format, payload):
    for read, check in (
        (
            MessageStream("a", Mqtt(topic="t", sample_rate=1000, format=sample_format)).chunk,
            lambda c: c.samples.ndim == 1,
        ),
        (decode_speed, lambda rpm: rpm >= 0),
    ):
        try:
            found = read(payload)
        except InputError:
            continue
        assert check(found)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POINT + "colour = 1", r"unknown field `colour` - at `points\[0\]`"),
        ("stat_dir = 'x'\n" + POINT, "unknown field `stat_dir`"),
        (POINT + "[alarm]\nraise = 1", "unknown field `raise`"),
        (POINT.replace("12000", "12000, rate = 1"), "unknown field `rate`"),
        (POINT * 2, "two points are named 'a'"),
        (POINT.replace("rpm = 1500", ""), "needs a speed"),
        (POINT.replace("bearing = 6205", ""), "needs a model, a baseline or a bearing"),
        (POINT.replace("1500", "nan"), "rpm"),
        (POINT + "rpm_topic = 'a/b'", r"needs an \[mqtt\] table"),
        (POINT + "rpm_topic = 'a/#'", "wildcard"),
        (POINT + "model = 3", "Expected a path"),
        ("[[points", "line 1|end of document"),
    ],
)
def test_a_wrong_configuration_is_refused_with_the_place(config, text, message):
    with pytest.raises(InputError, match=message):
        read_config(config(text))


@given(st.integers(0, len(POINT) - 1), st.text('[]{}="\n.-e19az,', max_size=4))
def test_a_mangled_configuration_is_bad_input_and_nothing_worse(config, place, text):
    try:
        found = read_config(config(POINT[:place] + text + POINT[place + 1 :]))
    except InputError:
        return
    assert len(found.points) == 1


def test_what_leaves_the_machine_is_encrypted_unless_told_otherwise():
    assert [Broker(host=host).uses_tls for host in ("127.0.0.1", "localhost", "broker.example")] == [False, False, True]
    assert not Broker(host="broker.example", tls=False).uses_tls

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bearing_edge import InputError
from bearing_edge.signal.bearings import DESIGNATIONS, parse_bearing


@pytest.mark.parametrize(
    "spec",
    [
        "6205",
        "SKF 6205-2RS JEM",
        "6205zz/c3",
        "balls=9; ball=7,94; pitch=39,04",
        "BPFO=3.5848,bpfi=5.4152,bsf=2.3567,ftf=0.39828",
    ],
)
def test_the_6205_has_its_published_orders(spec):
    bearing = parse_bearing(spec).orders
    assert (bearing.bpfo, bearing.bpfi, 2 * bearing.bsf, bearing.ftf) == pytest.approx(
        (3.5848, 5.4152, 4.7135, 0.39828), 2e-4
    )


def test_every_designation_is_a_bearing_whose_balls_fit():
    assert all(
        0.35 < balls * ball / (np.pi * pitch) < 0.7 and parse_bearing(name)
        for name, (balls, ball, pitch) in DESIGNATIONS.items()
    )


@pytest.mark.parametrize(
    "spec",
    [
        "6205@0",
        "6205@",
        "pump",
        "3.585",
        "balls 9 ball 7.94 pitch 39",
        "",
        "bpfo=3.5",
        "bpfo=107,bpfi=162,bsf=70,ftf=12",
        "balls=9,ball=40,pitch=8",
        "balls=9,ball=8,pitch=39,x=1",
    ],
)
def test_a_bad_bearing_is_refused(spec):
    with pytest.raises(InputError):
        parse_bearing(spec)


@pytest.mark.parametrize("spec", ["22220", "SKF 22220 EK/C3", "NU 210 ECP", "UC205-16", "62050", "LM11949/10"])
def test_an_unknown_designation_has_no_geometry(spec):
    assert parse_bearing(spec).variants == ()


@pytest.mark.parametrize(("spec", "ratio"), [("6205", 1), ("6205@0,25", 0.25), ("6205-2RS/C3 @ 17/68", 0.25)])
def test_a_geared_bearing_keeps_its_own_orders(spec, ratio):
    assert (parse_bearing(spec).ratio, parse_bearing(spec).variants) == (ratio, parse_bearing("6205").variants)


def test_a_designation_stands_for_a_ball_fewer_and_a_ball_more():
    assert [round(orders.bpfo + orders.bpfi) for orders in parse_bearing("6306").variants] == [8, 7, 9]


@given(st.text("0123456789@/.,= -abfilnopstchgeZ", max_size=30))
def test_any_text_is_a_bearing_or_an_input_error(spec):
    try:
        bearing = parse_bearing(spec)
    except InputError as error:
        assert str(error)
    else:
        assert 0.001 <= bearing.ratio <= 1000 and parse_bearing(bearing.name) == bearing

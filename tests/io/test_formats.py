import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pyuff
import scipy.io
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter

from bearing_edge import InputError
from bearing_edge.io import ReadOptions, list_channels, read_recording

SIGNAL = np.random.default_rng(0).uniform(-0.9, 0.9, 600).round(4)
OTHER = SIGNAL[::-1]


def mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["rig/accel"] = np.column_stack([OTHER, SIGNAL]).T  # MATLAB's 600 x 2 is stored as 2 x 600
        file["rig/fs"] = [[8000.0]]
        file["rig/unit"] = np.array([[ord("g")]], "<u2")
        file["rig/unit"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/x"], file["run/y"] = OTHER, SIGNAL
        file["run"].attrs["sample_rate"], file["run/y"].attrs["units"] = 8000, "g"


def tdms(path):
    with TdmsWriter(path) as writer:
        for half in np.split(SIGNAL, 2):
            writer.write_segment([ChannelObject("Pump", "DE", half, {"wf_increment": 1 / 8000, "unit_string": "g"})])


def uff(path):
    record = pyuff.prepare_58(
        binary=0,
        func_type=1,
        rsp_node=1,
        rsp_dir=1,
        ref_node=1,
        ref_dir=1,
        id1="DE",
        data=SIGNAL,
        x=np.arange(600) / 8000,
        abscissa_spacing=1,
        abscissa_spec_data_type=17,
        ordinate_spec_data_type=12,
        orddenom_spec_data_type=0,
        ordinate_axis_units_lab="g",
    )
    pyuff.UFF(str(path)).write_sets(record, "overwrite")


def saved(save):
    def write(path):
        with path.open("wb") as file:
            save(file)

    return write


# name -> (writer, what the user must say, the unit that the file states)
FORMATS = {
    "wav": (
        lambda path: soundfile.write(path, np.column_stack([OTHER, SIGNAL]), 8000, "FLOAT", format="WAV"),
        {"channel": "1"},
        None,
    ),
    "mat": (
        saved(
            lambda file: scipy.io.savemat(
                file, {"rig": {"de": {"gs": SIGNAL}, "fe": {"gs": OTHER}, "sr": 8000, "rate": 25}}
            )
        ),
        {"channel": "RIG.de.gs"},
        None,
    ),
    "mat73": (mat73, {"channel": "accel.1"}, "g"),
    "hdf5": (hdf5, {"channel": "y"}, "g"),
    "tdms": (tdms, {}, "g"),
    "uff": (uff, {}, "g"),
    "npy": (
        saved(lambda file: np.save(file, np.column_stack([SIGNAL, OTHER]))),
        {"channel": "0", "sample_rate": 8000},
        None,
    ),
    "npz": (saved(lambda file: np.savez(file, time=np.arange(600) / 8000, accel_g=SIGNAL)), {}, "g"),
    "parquet": (
        lambda path: pq.write_table(
            pa.table({"at": np.arange(600).astype("m8[us]") * 125 + np.datetime64("2026-01-01"), "x (g)": SIGNAL}), path
        ),
        {},
        "g",
    ),
    "csv": (
        lambda path: np.savetxt(path, np.column_stack([np.arange(600) / 8, SIGNAL]), "%g", ";", header="t [ms];x [g]"),
        {},
        "g",
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_recording_whatever_its_name(name, tmp_path):
    write, options, unit = FORMATS[name]
    write(path := tmp_path / "no extension")
    found = read_recording(path, ReadOptions(**options))
    np.testing.assert_allclose(found.read(), SIGNAL, atol=1e-6)
    np.testing.assert_array_equal(found.read(100, 110), found.read()[100:110])
    assert (found.sample_rate, found.unit) == (8000, unit)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "csv"])
def test_a_truncated_file_is_reported(name, tmp_path):
    write, options, _ = FORMATS[name]
    write(path := tmp_path / "cut")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"truncated|cut short"):
        read_recording(path, ReadOptions(**options))


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_one_signal_at_every_bit_depth(subtype, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", SIGNAL, 8000, subtype)
    found = read_recording(path, ReadOptions(scale=50, unit="M/S^2"))
    np.testing.assert_allclose(found.read(), 50 * SIGNAL, atol=50 / (127 if subtype == "PCM_U8" else 32_000))
    assert found.unit == "m/s2"


def test_nothing_is_guessed(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"X097_DE_time": SIGNAL, "X097_FE_time": OTHER, "rate": 25_000})
    for options, message in [
        ({}, r"--channel: X097_DE_time \(0\), X097_FE_time \(1\)"),
        ({"channel": "time"}, "fits several"),
        ({"channel": "BA"}, "not among"),
        ({"channel": "de"}, "--sample-rate"),
    ]:
        with pytest.raises(InputError, match=message):
            read_recording(path, ReadOptions(**options))


def test_a_missing_value_in_parquet_is_reported(tmp_path):
    pq.write_table(pa.table({"x": [1.0, 2.0, None, 3.0]}), path := tmp_path / "a.parquet")
    with pytest.raises(InputError, match="missing value in row 3"):
        read_recording(path, ReadOptions(1000))


@given(
    st.sampled_from([b"", b"RIFF", b"MATLAB", b"\x93NUMPY", b"PAR1", b"\x89HDF", b"    -1\n    58\n", b"1,2\n"]),
    st.binary(max_size=200),
)
def test_rubbish_is_bad_input_and_nothing_worse(tmp_path, start, rest):
    (path := tmp_path / "rubbish").write_bytes(start + rest)
    try:
        found = read_recording(path, ReadOptions(1000, "0"))
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert len(found.read()) == len(found) > 0


def test_inspect(cli, tmp_path):
    np.savetxt(
        good := tmp_path / "a.csv",
        np.column_stack([SIGNAL, 0 * SIGNAL]),
        delimiter=",",
        header="x (g),[red]y",
        comments="",
    )
    first, second = cli("inspect", good, tmp_path / "absent", "--json", status=2).lines
    assert [(c["name"], c["unit"], c["sample_rate"], c["samples"], c["problems"]) for c in first["channels"]] == [
        ("x (g)", "g", None, 600, []),
        ("[red]y", None, None, 600, ["the signal is flat"]),
    ]
    assert "No such file" in second["error"]
    assert "[red]y" in cli("inspect", good).out


@pytest.mark.parametrize(
    ("name", "options", "rate", "length", "first"),
    [
        ("mfpt_inner.mat", {}, 48_828, 146_484, -0.1762558),
        ("femto_comma.csv", {"channel": "4", "sample_rate": 25_600}, 25_600, 2560, 0.065),
        ("femto_semicolon.csv", {"channel": "5", "sample_rate": 25_600}, 25_600, 2560, -0.058),
        ("2004.02.12.10.32.39", {"channel": "2", "sample_rate": 20_480}, 20_480, 20_480, -0.132),
        ("raw1.tdms", {"channel": "first channel"}, 50_000, 2000, None),
        ("big_endian.tdms", {"channel": "Phase sweep"}, 1000, 3500, None),
        ("Sample_UFF58b_bin.uff", {}, pytest.approx(65_536, 1e-5), 79_292, None),
        ("time-history-not-all-columns-filled.uff", {}, 20_000, 13, -3.81956),
    ],
)
def test_real_files(real_data, name, options, rate, length, first):
    found = read_recording(real_data / "formats" / name, ReadOptions(**options))
    assert (found.sample_rate, len(found)) == (rate, length)
    assert first is None or found.read()[0] == pytest.approx(first)


def test_a_real_spectrum_is_refused(real_data):
    with pytest.raises(InputError, match="not a waveform"):
        list_channels(real_data / "formats/sample_dataset58_psd.uff")

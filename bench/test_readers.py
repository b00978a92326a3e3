"""Each reader against the library call that it wraps, on simulated signal."""

import gzip

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import pyuff
import scipy.io
import soundfile
import xlsxwriter
from nptdms import ChannelObject, TdmsFile, TdmsWriter
from python_calamine import CalamineWorkbook

from bearing_edge.io import ReadOptions, read_recording


def write_hdf5(path, x):
    with h5py.File(path, "w") as file:
        file["x"] = x


def write_tdms(path, x):
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("g", "x", x)])


def write_uff(path, x):
    places = {
        "rsp_node": 1,
        "rsp_dir": 1,
        "ref_node": 1,
        "ref_dir": 1,
        "abscissa_spec_data_type": 17,
        "ordinate_spec_data_type": 12,
    }
    record = pyuff.prepare_58(
        binary=0,
        func_type=1,
        data=x,
        x=np.arange(len(x)) / 25_600,
        abscissa_spacing=1,
        orddenom_spec_data_type=0,
        **places,
    )
    pyuff.UFF(str(path)).write_sets(record, "overwrite")


def write_csv(path, x):
    pyarrow.csv.write_csv(pa.table({"time": (np.arange(len(x)) / 25_600).round(7), "x": x}), path)


def write_packed_csv(path, x):
    write_csv(path, x)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


def write_xlsx(path, x):
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        book.add_worksheet().write_column(0, 0, x)


def read_xlsx(path):
    return [row[0] for row in CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()]


# name -> (writer, the plain way to the same float32 samples)
FORMATS = {
    "wav": (
        lambda path, x: soundfile.write(path, x, 25_600, "PCM_24"),
        lambda path: soundfile.read(path, dtype="float32")[0],
    ),
    "mat": (
        lambda path, x: scipy.io.savemat(path, {"x": x}, do_compression=True),
        lambda path: scipy.io.loadmat(path)["x"][0],
    ),
    "h5": (write_hdf5, lambda path: h5py.File(path)["x"][:]),
    "npy": (np.save, np.load),
    "npz": (np.savez, lambda path: np.load(path)["arr_0"]),
    "parquet": (
        lambda path, x: pq.write_table(pa.table({"x": x}), path),
        lambda path: pq.read_table(path)["x"].to_numpy(),
    ),
    "tdms": (write_tdms, lambda path: TdmsFile.read(path)["g"]["x"][:]),
    "uff": (write_uff, lambda path: pyuff.UFF(str(path)).read_sets()["data"]),
    "csv": (write_csv, lambda path: pyarrow.csv.read_csv(path)["x"].to_numpy()),
    "csv.gz": (write_packed_csv, lambda path: pyarrow.csv.read_csv(path)["x"].to_numpy()),
    "xlsx": (write_xlsx, read_xlsx),
    "txt": (lambda path, x: np.savetxt(path, np.c_[x, -x], "%10.5f"), lambda path: np.loadtxt(path)[:, 0]),
}


def contenders(name, folder, count):
    write, plain = FORMATS[name]
    write(path := folder / f"a.{name}", np.random.default_rng(0).uniform(-1, 1, count).round(5))
    options = ReadOptions(25_600, "0" if name == "txt" else None)
    runs = {
        "ours": lambda: read_recording(path, options).read(),
        "the library": lambda: np.asarray(plain(path), np.float32),
    }
    np.testing.assert_array_equal(*(run() for run in runs.values()))
    return runs


@pytest.mark.parametrize("count", [200_000, 2_000_000])
@pytest.mark.parametrize("name", FORMATS)
def test_format(compare, tmp_path, name, count):
    count //= 10 if name in ("uff", "xlsx") else 1
    compare("readers", f"{name}, {count:,} samples", contenders(name, tmp_path, count), 7)


def test_a_csv_of_100_megabytes(race, record, tmp_path):
    ours, theirs = map(np.median, race(contenders("csv", tmp_path, 5_200_000), 7).values())
    size = (tmp_path / "a.csv").stat().st_size / 1e6
    record(
        "commands",
        "A 100 MB CSV with a time column, against pyarrow's time",
        ours / theirs,
        "x",
        at_most=1.5,
        detail=f"{size:.0f} MB in {ours:.2f} s",
    )

import pytest

from bearing_edge.io import ReadOptions, read_recording


@pytest.fixture
def read_text(tmp_path):
    def read(lines, encoding="utf-8", newline="\n", **options):
        (path := tmp_path / "export.csv").write_bytes((newline.join(lines) + newline).encode(encoding))
        return read_recording(path, ReadOptions(**options))

    return read

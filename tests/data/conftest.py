import pytest

from tapewalk.data import read_candles


@pytest.fixture
def read(tmp_path):
    def read(content, name="candles.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_candles(tmp_path / name, **options)

    return read

"""The kernels' cache on disk survives damage, a race, an edit and a folder that cannot be written."""

import os
import subprocess
import sys

import pytest

SCRIPT = "from pack.age.outer import f; print(f(2), sum(f.stats.cache_hits.values()))"


@pytest.fixture
def start(tmp_path):
    """Starts a process whose kernel calls one in another file. It prints the result and its cache hits."""
    package = tmp_path / "pack" / "age"
    package.mkdir(parents=True)
    (package / "inner.py").write_text(
        "from tapewalk.jit.functions import routine\n@routine\ndef g(x):\n    return x + 1\n"
    )
    (package / "outer.py").write_text(
        "from tapewalk.jit.kernels import kernel\nfrom pack.age.inner import g\n@kernel\ndef f(x):\n    return g(x)\n"
    )

    def start(cache="cache"):
        environment = os.environ | {"TAPEWALK_CACHE": str(tmp_path / cache), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.Popen(
            [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
        )

    return start


def said(process):
    return process.communicate()[0].split()


def test_it_survives_a_race_a_truncated_file_and_an_edit_elsewhere(start, tmp_path):
    assert [said(process)[0] for process in [start(), start()]] == ["3", "3"]
    assert said(start()) == ["3", "1"]
    (stored,) = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    stored.write_bytes(stored.read_bytes()[:500])
    assert (said(start()), said(start())) == (["3", "0"], ["3", "1"])
    inner = tmp_path / "pack" / "age" / "inner.py"
    inner.write_text(inner.read_text().replace("+ 1", "+ 5"))
    assert said(start()) == ["7", "0"]


def test_it_works_without_a_place_to_write(start, tmp_path):
    (tmp_path / "file").touch()
    assert said(start("file/cache")) == ["3", "0"]

"""The kernels' cache on disk survives damage, a race, an edit and a folder that cannot be written, and stays small."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from tapewalk.common.files import OWN_FOLDER

SCRIPT = """
from tapewalk.extra.outer import f
print(f(2), sum(f.dispatchers[False].stats.cache_hits.values()))
"""
INNER = "from tapewalk.jit.functions import routine\n@routine\ndef g(x):\n    return x + 1\n"
OUTER = """
from tapewalk.jit.kernels import kernel
from tapewalk.extra.inner import g
@kernel(heavy=True)
def f(x):
    return g(x)
"""


@pytest.fixture
def start(tmp_path):
    """Starts a process whose kernel calls a routine in another file. It prints the result and its cache hits."""
    package = tmp_path / "tapewalk"
    for name in ("common", "jit"):
        shutil.copytree(OWN_FOLDER / name, package / name)
    for path in OWN_FOLDER.glob("*.py"):
        shutil.copy(path, package)
    (package / "extra").mkdir()
    (package / "extra" / "inner.py").write_text(INNER)
    (package / "extra" / "outer.py").write_text(OUTER)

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
    (tmp_path / "tapewalk" / "extra" / "inner.py").write_text(INNER.replace("+ 1", "+ 5"))
    assert said(start()) == ["7", "0"]


def test_it_works_without_a_place_to_write(start, tmp_path):
    (tmp_path / "file").touch()
    assert said(start("file/cache")) == ["3", "0"]


def test_kernels_of_other_versions_go_after_a_month_unused(start, tmp_path):
    ages = {"tapewalk.engine-0123456789abcdef": 31, "engine-1123456789abcdef": 29, "not ours": 99}
    for name, days in ages.items():
        (folder := tmp_path / "cache" / "kernels" / name).mkdir(parents=True)
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    assert said(start()) == ["3", "0"]
    assert [(folder.parent / name).exists() for name in ages] == [False, True, True]

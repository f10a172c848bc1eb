import contextlib
import shutil
import sys

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from tapewalk.common.files import cache_folder
from tapewalk.data import synthetic_candles
from tapewalk.jit import backend

# Seeded, and without deadlines: a first example may have to wait for the compiler.
settings.register_profile(
    "tapewalk", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("tapewalk")


@pytest.fixture(scope="session")
def candles():
    return synthetic_candles(2000, seed=1, price=100)


@pytest.fixture
def copy_on_write():
    """pandas 2 needs it for indicators to be shared."""
    with pd.option_context("mode.copy_on_write", True) if pd.__version__.startswith("2.") else contextlib.nullcontext():
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of policies, for this process and its children, beside the kernels that are compiled already."""
    kernels = cache_folder() / "kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    folder = tmp_path / "cache"
    folder.mkdir()
    if sys.platform == "win32":  # where making a link takes a privilege
        shutil.copytree(kernels, folder / "kernels", ignore=shutil.ignore_patterns(".draft-*"))
    else:
        (folder / "kernels").symlink_to(kernels)
    monkeypatch.setenv("TAPEWALK_CACHE", str(folder))
    return folder / "policies"


@pytest.fixture(scope="session")
def planted():
    """6,000 candles in which each return repeats 40% of the one before. Tests train on the first 4,000."""
    return synthetic_candles(6000, seed=1, autocorrelation=0.4)


@pytest.fixture(scope="session")
def gapped(planted):
    """The same candles, opening away from the close before."""
    return planted.assign(open=(planted.high + planted.low) / 2)


@pytest.fixture(scope="session", autouse=True)
def compiled_from_the_start():
    """So that no test depends on what ran before it. tests/jit covers a process that has compiled nothing."""
    assert backend.compile_from_now_on()
    yield
    assert not backend.failure

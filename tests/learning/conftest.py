import pytest

from tapewalk.data import synthetic_candles
from tapewalk.jit import cache_folder
from tapewalk.strategies.rl.policy import Policy
from tapewalk.strategies.sharpe_ascent import SharpeAscent

# Runs with the same shapes and settings share one compiled trainer, which keeps these tests quick.
SMALL = {"episodes": 4096, "episode_length": 24, "batch": 64, "rate": 0.01, "members": 1}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache of policies, for this process and its children, beside the kernels that are compiled already."""
    kernels = cache_folder() / "kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    folder = tmp_path / "cache"
    folder.mkdir()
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


@pytest.fixture(scope="session")
def policy():
    """Makes a policy that trains in a moment."""
    return lambda method="paper", train=(), **others: Policy(method=method, train=SMALL | dict(train), **others)


@pytest.fixture(params=["paper", "exact", "sharpe_ascent"])
def learner(request, policy):
    """Makes each of the learners in turn, from a seed."""
    if request.param == "sharpe_ascent":
        return lambda seed=0: SharpeAscent(epochs=200, seed=seed)
    return lambda seed=0: policy(request.param, {"seed": seed, "episodes": 16_384}, reuse=False)

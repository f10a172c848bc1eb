import pytest

from tapewalk.strategies.rl.policy import Policy
from tapewalk.strategies.sharpe_ascent import SharpeAscent

# Runs with the same shapes and settings share one compiled trainer, which keeps these tests quick.
SMALL = {"episodes": 4096, "episode_length": 24, "batch": 64, "rate": 0.01, "members": 1}


@pytest.fixture(autouse=True)
def own_cache(cache):
    return cache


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

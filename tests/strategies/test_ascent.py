import runpy

import numpy as np
import pytest
from scipy.stats import linregress

from tapewalk import backtest
from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.ascent import ascend
from tapewalk.strategies.rl.rewards import Payoffs
from tapewalk.strategies.sharpe_ascent import SharpeAscent, sharpe_and_gradient

from support import ROOT


def parabola(theta):
    return -float((theta[0] - 8) ** 2), -2 * (theta - 8)


def test_ascent_starts_from_zeros_and_keeps_every_epoch():
    climb = ascend(parabola, 1, rate=0.25, epochs=3)
    assert climb.path.ravel().tolist() == [0, 4, 6, 7]
    assert climb.rewards.tolist() == [-64, -16, -4, -1]
    assert ascend(parabola, [10], rate=0.25, epochs=1).theta.tolist() == [9]


def test_a_rate_that_diverges_and_bad_settings_are_named():
    with pytest.raises(PolicyError, match=r"diverged.*lower the rate"):
        ascend(parabola, 1, rate=1.1, epochs=500)
    with pytest.raises(SettingError, match="rate"):
        ascend(parabola, 1, rate=-1, epochs=5)
    with pytest.raises(SettingError, match="epochs"):
        ascend(parabola, 1, rate=1, epochs=0)


def test_the_example_matches_linregress_and_draws_both_plots(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/gradient_ascent.py"))
    climb, line = ascend(example["objective"], 2, rate=0.1, epochs=500), linregress(example["x"], example["y"])
    np.testing.assert_allclose(climb.theta, [line.intercept, line.slope], atol=0.01)
    example["main"](str(tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Reward by epoch" in page
    assert "The path over the reward surface" in page


@pytest.mark.parametrize("seed", range(5))
def test_the_sharpe_gradient_matches_finite_differences(seed):
    random = np.random.default_rng(seed)
    theta, scaled = random.normal(0, 0.4, 6), random.normal(size=303)
    pay = Payoffs(random.normal(0, 0.01, 300), *random.uniform(0, 0.002, (2, 300)))

    def objective(theta):
        return sharpe_and_gradient(theta, scaled, pay, np.full(300, 1e-4))

    differences = [(objective(theta + step)[0] - objective(theta - step)[0]) / 2e-7 for step in 1e-7 * np.eye(6)]
    np.testing.assert_allclose(objective(theta)[1], differences, atol=1e-7)


def test_the_trader_holds_the_tanh_of_its_inputs(planted):
    result = backtest(
        SharpeAscent(lags=2, epochs=20, units=3), planted, start=4000, cash=1e7, fill="close", compiled=True
    )
    changes = planted.close.pct_change()
    scaled = ((changes - changes[:4000].mean()) / changes[:4000].std(ddof=0)).to_numpy()
    held = [0.0]
    for row in range(2, len(planted)):
        held.append(np.tanh(np.dot(result.strategy.theta, [1, scaled[row - 1], scaled[row], held[-1]])))
    np.testing.assert_allclose(result.position, 3 * np.array(held[-2000:]), atol=1e-8)

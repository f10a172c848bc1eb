import itertools
import math

import numpy as np
import pytest
from scipy import stats

from tapewalk import backtest, sweep
from tapewalk.data import synthetic_candles
from tapewalk.reports import probabilistic_sharpe
from tapewalk.research.optimize.block_store import Spool
from tapewalk.research.optimize.overfitting import cross_validate, deflated_sharpe, luck_bar


def pbo_of_summed(scores):
    """With equal sums of squares, Sharpe ratios rank as sums do."""
    blocks = np.stack([scores, np.full(np.shape(scores), 100)], axis=2).astype(np.float32)
    return cross_validate(lambda: (blocks[:2], blocks[2:]), blocks.shape[1]).probability_of_overfitting


def test_the_worked_probabilistic_sharpe():
    assert probabilistic_sharpe(0.458, 24, -2.448, 10.164) == pytest.approx(0.913, abs=5e-4)


def test_the_worked_deflated_sharpe():
    assert deflated_sharpe(2.5 / math.sqrt(250), 1250, -3, 10, 100, 0.5 / 250) == pytest.approx(0.9004, abs=5e-5)


def test_the_worked_probability_of_overfitting():
    assert pbo_of_summed([[9, 1, 0, -4], [2, 3, 1, 2], [-2, 0, 2, 4], [4, 5, 3, 4]]) == pytest.approx(2 / 6)


def test_the_median_rank_counts_as_overfitted():
    # Each half's best is the second of three in the other half.
    assert pbo_of_summed([[3, 2], [2, 3], [1, 1]]) == 1
    assert pbo_of_summed([[3, 3], [2, 2], [1, 1]]) == 0


@pytest.mark.parametrize("settings", [{}, {"returns": "per_unit", "risk_free": 0.05, "fill": "close", "fee": 1e-4}])
def test_the_verdict_equals_one_made_from_every_trials_returns(cross, candles, settings):
    candles = candles.iloc[:1201]
    table = sweep(cross, candles, {"fast": [2, 3, 5, 8], "slow": [13, 21, 34]}, cash=1000, **settings)
    runs = [backtest(cross(*pair), candles, cash=1000, **settings) for pair in zip(table.fast, table.slow, strict=True)]
    returns = np.array([run.returns for run in runs]) - ((1 + settings.get("risk_free", 0)) ** (1 / 35040) - 1)

    def sharpes(values):
        return values.mean(axis=1) / values.std(axis=1, ddof=1)

    blocks, below = returns.reshape(12, 12, 100), []
    for half in itertools.combinations(range(12), 6):
        best = sharpes(blocks[:, half].reshape(12, -1)).argmax()
        below.append(stats.rankdata(sharpes(np.delete(blocks, half, 1).reshape(12, -1)))[best] <= 6.5)
    assert table.verdict.pbo == pytest.approx(np.mean(below))

    ratio, winner = sharpes(returns).max(), returns[sharpes(returns).argmax()]
    quantiles = stats.norm.ppf([1 - 1 / 12, 1 - 1 / (12 * math.e)])
    bar = sharpes(returns).std(ddof=1) * (quantiles @ [1 - 0.5772156649, 0.5772156649])
    spread = math.sqrt(1 - stats.skew(winner) * ratio + (stats.kurtosis(winner, fisher=False) - 1) * ratio**2 / 4)
    assert table.verdict.deflated_sharpe == pytest.approx(stats.norm.cdf((ratio - bar) * math.sqrt(1199) / spread))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_walk_is_overfitted_and_a_planted_signal_is_not(cross, seed):
    grid = {"fast": range(1, 6), "slow": range(6, 60, 6)}
    noise = sweep(cross, synthetic_candles(8000, seed=seed, price=100), grid)
    signal = sweep(cross, synthetic_candles(8000, seed=seed, price=100, autocorrelation=0.15), grid)
    assert noise.verdict.overfitted is True
    assert signal.verdict.overfitted is False
    assert signal.verdict.pbo < 0.2
    assert "Unlikely to be overfitted" in repr(signal)
    assert "Unlikely" not in repr(noise)


def test_trials_that_truly_lose_do_not_condemn_a_winner_beyond_any_luck(cross):
    # Half of the grid trades the signal the wrong way round, so the trials' Sharpe ratios spread very widely.
    candles = synthetic_candles(8000, seed=0, price=100, autocorrelation=0.3)
    verdict = sweep(cross, candles, {"fast": [1], "slow": range(2, 12), "units": [1.0, -1.0]}).verdict
    assert verdict.deflated_sharpe < 0.05
    assert verdict.overfitted is False


@pytest.mark.parametrize(("trials", "chance"), [(2, 1 / 2), (3, 2 / 3), (5, 3 / 5), (8, 1 / 2)])
def test_the_chance_level_of_pbo_is_what_noise_gives(cross, candles, trials, chance):
    random = np.random.default_rng(0)
    assert np.mean([pbo_of_summed(random.normal(size=(trials, 4))) for _ in range(1500)]) == pytest.approx(
        chance, abs=0.03
    )
    assert f"Picking at random gives {chance:.0%}" in str(sweep(cross, candles, {"fast": range(2, 2 + trials)}).verdict)


def test_the_bar_rises_with_the_trials_that_differ_and_not_with_copies():
    random = np.random.default_rng(0)
    sums, market = random.normal(size=(20, 12, 2)), random.normal(size=120)
    assert luck_bar([sums], market) == pytest.approx(stats.norm.ppf(0.95 ** (1 / 20)), abs=0.15)
    assert luck_bar([sums, sums * 3], market) == pytest.approx(luck_bar([sums], market), abs=1e-5)
    assert luck_bar([sums[:1].repeat(500, axis=0)], market) == pytest.approx(stats.norm.ppf(0.975), abs=1e-3)


def test_sums_come_back_from_their_file_in_order():
    random = np.random.default_rng(0)
    values, wanted = random.random((9000, 12, 2), np.float32), random.random(9000) < 0.7
    spool = Spool(np.dtype((np.float32, (12, 2))))
    for rows in (np.arange(5, 20), *np.array_split(random.permutation(np.flatnonzero(wanted)), 7)):
        spool.write(rows, values[rows])
    np.testing.assert_array_equal(np.concatenate([*spool.read(wanted)]), values[wanted])


def test_too_little_to_judge(cross, candles):
    assert sweep(cross, candles.iloc[:40], {"fast": [2, 3]}).verdict.overfitted is None
    assert math.isnan(sweep(cross, candles, {"fast": [2]}).verdict.pbo)
    idle = sweep(cross(units=0.0), candles, {"fast": [2, 3]})
    assert idle.verdict.headline == "No winner"

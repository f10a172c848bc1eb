"""A learner is rewarded as the engine would pay it, and climbs the true slope of that reward."""

import numpy as np
import pandas as pd
import pytest
from portfolios import noise, portfolio_of

from tapewalk import Strategy, backtest
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import Feed
from tapewalk.engine.inputs.trade_costs import trade_costs
from tapewalk.strategies import Trend
from tapewalk.strategies.rl.panel import Panel, step_candles
from tapewalk.strategies.rl.panel_rewards import portfolio_returns, weight_payoffs
from tapewalk.strategies.rl.rewards import RewardCosts
from tapewalk.strategies.rl.sharpe_gradient import score_and_gradient
from tapewalk.strategies.rl.sizing import Sizing

DAY = pd.Timedelta(days=1)
FUNDING = pd.Series(0.0005, pd.date_range("2020-01-01", periods=900, freq="8h", tz="UTC"))


def payoffs_of(assets, **settings):
    candles, broker = Feed.of(assets).frame, Broker(**settings)
    steps, rows = step_candles(candles, DAY)
    panel = Panel(steps, broker)
    return rows, weight_payoffs(candles, rows, panel, Sizing().sizes(panel, broker), broker, RewardCosts.of(broker))


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize(
    "costs",
    [
        {"fee": {"A": 0.002, "B": 0.001}, "slippage": 0.001},
        {"fee_per_unit": 0.2},
        {"funding": FUNDING},
        {"borrow_rate": 0.5},
    ],
    ids=lambda costs: next(iter(costs)),
)
def test_the_rewards_of_weights_add_up_to_the_engines_result(fill, costs):
    assets = portfolio_of(noise(4 * 200, 3, deviation=0.01), "6h", opening_share=0.5)
    assets["C"] = assets["C"][300:]
    rule = Trend(periods=(2, 5), short=True)
    rows, pay = payoffs_of(assets, fill=fill, **costs)
    weights = backtest(rule, assets, fill="close").weights.fillna(0).to_numpy()[rows[:-1]]
    ours = np.log1p(portfolio_returns(weights[None], np.stack(pay, axis=1)[None])[0]).sum()
    # The rewards end at the last close, before the costs of a fill there.
    charged, free = (backtest(rule, assets, fill=fill, **own) for own in (costs, {}))
    last = charged.fills[charged.fills.time == charged.times[-1]]
    final = charged.equity.iloc[-1] + last.fee.sum() + last.slippage.sum()
    assert abs(np.log(free.equity.iloc[-1] / final)) > 0.003
    assert ours == pytest.approx(np.log(final / 1e5), abs=0.0003)


def test_a_jump_over_a_long_absence_is_no_reward():
    changes = noise(120, 2)
    changes[70, 1] = 12  # listed again, as another coin
    assets = portfolio_of(changes)
    assets["B"] = assets["B"].drop(assets["B"].index[50:70])
    assert max(abs(table).max() for table in payoffs_of(assets)[1]) < 0.1


class BuyThenSell(Strategy):
    def on_candle(self, market):
        market.target(10 if market.index == 0 else 0)


@pytest.mark.parametrize(
    "costs",
    [{"fee": 0.001, "min_fee": 5}, {"impact": 0.1, "slippage": 0.001}, {"fee_per_unit": 9, "max_fee_share": 0.01}],
)
def test_a_trial_order_costs_what_the_engine_charges_spread_included(costs):
    candles = portfolio_of(noise(4, 1))["A"]
    sides = {"bid": 0.999, "ask": 1.002}
    prices = ("open", "high", "low", "close")
    candles = candles.assign(**{f"{side}_{own}": candles[own] * by for side, by in sides.items() for own in prices})
    fills = backtest(BuyThenSell(), candles, **costs).fills
    buy, sell = trade_costs(Feed.of(candles), Broker(**costs), np.array([[1], [2]]), np.full((2, 1), 10.0))
    lost = fills.fee + fills.units * (fills.price - candles.open.to_numpy()[1:3])
    assert [buy[0, 0], sell[1, 0]] == pytest.approx(lost.tolist())


@pytest.mark.parametrize("size", [0.03, 0.4])  # faint signals, which are penalised, and some that are cut off
def test_the_gradient_is_that_of_finite_differences(size):
    random, shape = np.random.default_rng(0), (3, 20, 4)
    layers = [random.normal(0, 0.5, (2, 4)), random.normal(0, size, (1, 6))]
    pay = np.stack([random.normal(0, 0.01, shape), *random.uniform(0, 0.002, (4, *shape))], axis=2)
    sizes = random.uniform(0, 0.01, shape) * (random.random(shape) < 0.9)
    rest = random.normal(size=(3, *shape)), sizes, np.array([0, 0, -1, -1.0]), pay
    for layer, slope in zip(layers, score_and_gradient(*layers, *rest)[1:], strict=True):
        for place in np.ndindex(layer.shape):
            scores = []
            for nudge in (1e-7, -2e-7, 1e-7):
                layer[place] += nudge
                scores.append(score_and_gradient(*layers, *rest)[0])
            assert slope[place] == pytest.approx((scores[0] - scores[1]) / 2e-7, rel=1e-3, abs=1e-4)

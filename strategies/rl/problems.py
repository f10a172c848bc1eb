"""From training candles to what a learner is given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.data import interval_of
from tapewalk.engine.broker import Broker
from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl import features
from tapewalk.strategies.rl.features import Indicator
from tapewalk.strategies.rl.panel import Panel, step_candles, step_length
from tapewalk.strategies.rl.panel_features import measure_panel
from tapewalk.strategies.rl.panel_rewards import WeightPayoffs, weight_payoffs
from tapewalk.strategies.rl.rewards import Ladder, RewardCosts, find_holes, payoffs
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.sharpe_gradient import SharpeTrainer
from tapewalk.strategies.rl.sizing import Sizing
from tapewalk.strategies.rl.tensorflow_setup import tensorflow
from tapewalk.strategies.rl.training import Learner, Trainer, fewest_decisions


class Problem(NamedTuple):
    indicators: Sequence[Indicator]
    scales: Floats
    holdings: Ladder | Sizing
    interval: pd.Timedelta  # between decisions
    tables: Sequence[Floats]  # all that is learned from, beside the candles
    learner: Callable[[], Learner]  # not called if the policy is in the cache


def ladder_problem(
    candles: pd.DataFrame, indicators: Sequence[Indicator], ladder: Ladder, costs: RewardCosts, settings: Training
) -> Problem:
    if settings.mirror and (
        own := next((each.name for each in indicators if each.code is not None or each.column), "")
    ):
        raise SettingError(f"train.mirror cannot tell what your indicator {own} would be in a market upside down")
    table = features.measure(indicators, candles)
    first = features.warm_up(indicators, table)
    if len(candles) - first - 1 < (needed := fewest_decisions(settings)):
        raise PolicyError(
            f"too few candles to train on: of {len(candles):,}, the indicators take {first:,} to warm up, and "
            f"{needed + 1:,} more are needed. Start trading later, or shorten train.episode_length or the indicators"
        )
    scales, pay = features.scaling(indicators, table[first:]), payoffs(candles, costs, ladder.step).rows(first)

    def learner() -> Learner:
        tensorflow()
        tables = [table, features.measure(indicators, features.upside_down(candles))] if settings.mirror else [table]
        views = [features.as_inputs(each, scales)[first:-1] for each in tables]
        return Trainer(views, pay, find_holes(candles.index)[first:], ladder, settings)

    return Problem(indicators, scales, ladder, interval_of(candles.index), [table, *pay], learner)


def portfolio_problem(
    candles: pd.DataFrame,
    indicators: Sequence[Indicator],
    sizing: Sizing,
    broker: Broker,
    costs: RewardCosts,
    settings: Training,
    offsets: Floats | None,
) -> Problem:
    if broker.contracts and not sizing.volatility:
        raise SettingError("a policy cannot see a contract's own price, so it sizes by risk: set volatility above 0")
    steps, rows = step_candles(candles, sizing.length, broker.calendar)
    panel = Panel(steps, broker)
    used = panel.active[:-1].any(axis=1)
    if used.sum() < (needed := settings.episode_length):
        raise PolicyError(
            f"too few candles to train on: they make {len(steps):,} steps of {sizing.every}, of which {used.sum():,} "
            f"have an asset whose volatility is known, and {needed:,} are needed. Start trading later (in a spec, "
            "split), or set every to a shorter interval"
        )
    table, sizes = measure_panel(indicators, panel), sizing.sizes(panel, broker)
    pay = WeightPayoffs(*(own[used] for own in weight_payoffs(candles, rows, panel, sizes, broker, costs, offsets)))
    scales = features.scaling(indicators, table[panel.active])
    inputs, sizes = features.as_inputs(table[:-1][used], scales), sizes[:-1][used]
    lowest = sizing.lowest(broker, panel.names)
    trend = [each.name.startswith("direction(") for each in indicators]

    def learner() -> Learner:
        return SharpeTrainer(inputs, sizes, lowest, pay, trend, settings)

    tables = [table, sizes, lowest, *pay]
    return Problem(indicators, scales, sizing, step_length(candles, sizing.length), tables, learner)

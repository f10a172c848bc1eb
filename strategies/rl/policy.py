"""The reinforcement-learning strategy."""

import copy
import dataclasses
import functools
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl import features, settings, storage
from tapewalk.strategies.rl.features import Indicator
from tapewalk.strategies.rl.network import choices
from tapewalk.strategies.rl.panel import asset_names
from tapewalk.strategies.rl.problems import ladder_problem, portfolio_problem
from tapewalk.strategies.rl.rewards import Ladder, RewardCosts
from tapewalk.strategies.rl.settings import Method, Train
from tapewalk.strategies.rl.sharpe_gradient import signals
from tapewalk.strategies.rl.sizing import Sizing
from tapewalk.strategies.rl.storage import Trained
from tapewalk.strategies.rl.trader import (
    LadderTrader,
    PanelTrader,
    Preprocessing,
    contract_offsets,
    one_asset,
    refuse_shifted_prices,
)
from tapewalk.strategies.rl.training_cache import learn

if TYPE_CHECKING:
    from tapewalk.engine.market import Market

_COST_SETTINGS = ("fee", "slippage", "cost_factor")
_OF_UNITS = ("min_units", "max_units", "step")
_OF_WEIGHTS = ("volatility", "short", "every")


class Policy(LadderTrader, PanelTrader):
    """A small network that trains on the candles before `start`, and trades the rest.

    On one asset it buys a step, sells a step or holds at each candle. `method` is then "paper" (the source paper's
    sampled policy gradient) or "exact"; left out, it is "exact" when there are costs. On a portfolio, or with
    `volatility`, `short` or `every`, it is "sharpe": one network gives every asset a share of equity, sized as `Trend`
    sizes it. After a run, `result.strategy.trained` has the weights and `.curves` the loss and reward.
    """

    method: Method | None = None
    train: Train | None = None
    indicators: list[str | Callable[..., Any]] | None = None  # groups, built-in names, or functions of the candles
    indicator_file: Path | None = None  # a Python file, whose functions `indicators` may name
    min_units: float = 0
    max_units: float = 4
    step: float = 1  # units that an action trades
    load: Path | None = None  # trade this saved policy, and do not train
    save: Path | None = None
    reuse: bool = True  # take a policy or a checkpoint from the cache if candles and settings are unchanged
    allow_training_candles: bool = False
    allow_other_interval: bool = False
    volatility: float | None = None  # these four are as in `Trend`
    short: bool = False
    every: str | None = None
    tolerance: float | None = None  # by default 0, or a loaded policy's own

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        self._check()

    def with_seed(self, seed: int) -> Self:
        """The same strategy with another seed, which also goes into the name of the file it saves."""
        if self.load is not None:
            raise SettingError("a loaded policy is trained already, so it takes no seeds")
        twin = copy.copy(self)
        twin.train = {**(self.train or {}), "seed": seed}
        if self.save is not None:
            twin.save = Path(self.save).with_stem(f"{Path(self.save).stem}-seed{seed}")
        twin._check()
        return twin

    def artifacts(self) -> dict[str, bytes]:
        """The policy file, by name, once `fit` has run."""
        return {"policy.npz": self.trained.to_bytes()}

    def fit(self, candles: pd.DataFrame) -> None:
        self._check()
        if self.save is not None:
            storage.check_replaceable(Path(self.save).expanduser())
        self.trained = self._learn(candles) if self.load is None else self._load(Path(self.load).expanduser())
        if self.load is not None and isinstance(self.trained.holdings, Ladder):
            refuse_shifted_prices(self, candles, "A policy that holds units")
        if self.tolerance is not None:
            self.trained = dataclasses.replace(self.trained, tolerance=float(self.tolerance))
        self.curves = self.trained.curves
        self._field_read = features.universe_field(self._indicators)
        self.keep()

    def keep(self) -> None:
        """Write the trained policy to `save`, if that is set."""
        if self.save is not None:
            storage.save(Path(self.save).expanduser(), self.trained)

    def prepare(self, candles: pd.DataFrame) -> None:
        trained, holdings, network = self.trained, self.trained.holdings, self.trained.network
        preprocessing = Preprocessing(self._indicators, trained.scales, trained.interval, trained.last)
        self._holds_units = isinstance(holdings, Ladder)
        if isinstance(holdings, Ladder):
            one_asset(candles, "A policy that holds units")
            self.follow(candles, preprocessing, holdings, functools.partial(choices, network))
        else:
            lowest, tolerance = holdings.lowest(self.broker, asset_names(candles)), trained.tolerance
            self.follow_model(
                candles, preprocessing, holdings, lambda seen, _: signals(network, seen, lowest), tolerance
            )

    def on_candle(self, market: "Market") -> None:
        if self._holds_units:
            LadderTrader.on_candle(self, market)
        else:
            PanelTrader.on_candle(self, market)

    def _check(self) -> None:
        if self.method not in (None, *settings.DEFAULTS):
            raise SettingError(f"method must be 'paper' or 'exact' for units, or 'sharpe', not {self.method!r}")
        if self.train is not None:
            settings.check(self.train)
        features.check_list(self.indicators or [])
        Ladder(self.min_units, self.max_units, self.step)
        Sizing.given(self.volatility, self.short, self.every)
        if self.load is not None and (name := self._first_given("method", "train", *_OF_UNITS, *_OF_WEIGHTS)):
            raise SettingError(f"a loaded policy is traded as it was trained: leave out {name}, or load")
        if (units := self._asks_for_units()) and (weights := self._asks_for_weights()):
            raise SettingError(f"{units} is for a policy that holds units, and {weights} for weights: leave one out")

    def _first_given(self, *names: str) -> str:
        return next((name for name in names if getattr(self, name) != getattr(Policy, name)), "")

    def _asks_for_units(self) -> str:
        return f"the {self.method} method" if self.method in ("paper", "exact") else self._first_given(*_OF_UNITS)

    def _asks_for_weights(self) -> str:
        given = self._first_given(*_OF_WEIGHTS) or "tolerance" * bool(self.tolerance)
        return "the sharpe method" if self.method == "sharpe" else given

    def _own_functions(self) -> dict[str, Any]:
        if self.indicator_file is None:
            return {}
        path = Path(self.indicator_file).expanduser()
        if not path.is_file():
            raise SettingError(f"there is no indicator_file {path}")
        return {name: value for name, value in runpy.run_path(str(path)).items() if callable(value)}

    def _learn(self, candles: pd.DataFrame) -> Trained:
        if candles.empty:
            raise PolicyError(
                f"Policy has no candles to train on: set start (in a spec, split) well after {self.start}, "
                "or load a saved policy"
            )
        train: dict[str, Any] = dict(self.train or {})
        costs = RewardCosts.of(self.broker, **{name: train[name] for name in _COST_SETTINGS if name in train})
        is_portfolio = isinstance(candles.columns, pd.MultiIndex)
        if is_portfolio and (units := self._asks_for_units()):
            raise PolicyError(f"{units} is for one asset, held in units: leave it out, and a portfolio gets weights")
        by_weights = is_portfolio or bool(self._asks_for_weights())
        training = settings.settle(
            self.method or ("sharpe" if by_weights else "paper" if costs.free else "exact"), train
        )
        wanted = ["portfolio" if by_weights else "paper"] if self.indicators is None else self.indicators
        self._indicators = features.resolve(wanted, self._own_functions())
        if by_weights:
            sizing = Sizing.given(self.volatility, self.short, self.every)
            problem = portfolio_problem(
                candles, self._indicators, sizing, self.broker, costs, training, contract_offsets(self)
            )
        else:
            refuse_shifted_prices(self, candles, "A policy that holds units")
            ladder = Ladder(float(self.min_units), float(self.max_units), float(self.step))
            ladder.check_lot(self.broker)
            problem = ladder_problem(candles, self._indicators, ladder, costs, training)
        return learn(candles, problem, costs, training, self.reuse)

    def _load(self, path: Path) -> Trained:
        trained = storage.read_policy(path)
        own = self._own_functions()
        given = features.resolve(self.indicators, own) if self.indicators else ()
        own |= {indicator.name: indicator.compute for indicator in given if indicator.code is not None}
        if missing := sorted(trained.code.keys() - own.keys()):
            raise PolicyError(f"{path} needs your indicator {missing[0]}: pass it in indicators or indicator_file")
        self._indicators = features.resolve(trained.indicators, own)
        _check_same(path, trained, self._indicators, given)
        return trained


def _check_same(path: Path, trained: Trained, indicators: Sequence[Indicator], given: Sequence[Indicator]) -> None:
    for indicator in (*given, *indicators):
        if indicator.name not in trained.indicators:
            raise PolicyError(f"{path} was not trained with the indicator {indicator.name}: leave it out")
        then = trained.code.get(indicator.name)
        if then and indicator.code and then != indicator.code:
            raise PolicyError(
                f"indicator {indicator.name} has changed since {path} was trained: restore it, or retrain"
            )

"""The reinforcement-learning strategy."""

import copy
import functools
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl import features, settings, storage
from tapewalk.strategies.rl.features import Indicator
from tapewalk.strategies.rl.network import choices
from tapewalk.strategies.rl.rewards import Ladder, RewardCosts
from tapewalk.strategies.rl.settings import Train
from tapewalk.strategies.rl.storage import Trained
from tapewalk.strategies.rl.trader import LadderTrader, Preprocessing, one_asset
from tapewalk.strategies.rl.training_cache import learn

_COST_SETTINGS = ("fee", "slippage", "cost_factor")
_FIXED_BY_A_FILE = ("method", "train", "min_units", "max_units", "step")


class Policy(LadderTrader):
    """A small network that buys a step, sells a step or holds at each candle. It trains on the candles before `start`.

    `method` is "paper" (the source paper's sampled policy gradient) or "exact"; left out, it is "exact" when there are
    costs. After a run, `result.strategy.trained` has the weights and `.curves` the loss and reward.
    """

    method: Literal["paper", "exact"] | None = None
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
        one_asset(candles, "Policy")
        if self.save is not None:
            storage.check_replaceable(Path(self.save).expanduser())
        self.trained = self._learn(candles) if self.load is None else self._load(Path(self.load).expanduser())
        self.curves = self.trained.curves
        self.keep()

    def keep(self) -> None:
        """Write the trained policy to `save`, if that is set."""
        if self.save is not None:
            storage.save(Path(self.save).expanduser(), self.trained)

    def prepare(self, candles: pd.DataFrame) -> None:
        trained = self.trained
        preprocessing = Preprocessing(self._indicators, trained.scales, trained.ladder, trained.interval, trained.last)
        self.follow(candles, preprocessing, functools.partial(choices, trained.network))

    def _check(self) -> None:
        if self.method not in (None, *settings.DEFAULTS):
            raise SettingError(f"method must be 'paper' or 'exact', not {self.method!r}")
        if self.train is not None:
            settings.check(self.train)
        features.check_list(self.indicators or [])
        Ladder(self.min_units, self.max_units, self.step)
        for name in _FIXED_BY_A_FILE:
            if self.load is not None and getattr(self, name) != getattr(Policy, name):
                raise SettingError(f"a loaded policy is traded as it was trained: leave out {name}, or load")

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
        method = self.method or ("paper" if costs.free else "exact")
        wanted = ["paper"] if self.indicators is None else self.indicators
        self._indicators = features.resolve(wanted, self._own_functions())
        ladder = Ladder(float(self.min_units), float(self.max_units), float(self.step))
        ladder.check_lot(self.broker)
        return learn(candles, self._indicators, ladder, costs, settings.settle(method, train), self.reuse)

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

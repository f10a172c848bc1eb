"""Models that `fit` stores work as they are, and none gets to learn from later candles."""

import ctypes

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from tapewalk import LookAheadError, Strategy, backtest, sweep, walk_forward
from tapewalk.data import synthetic_candles

CANDLES = synthetic_candles(900, seed=2, price=100, autocorrelation=0.4)
QUIET = {"compiled": False, "workers": 1, "resume": False}


def features(candles):
    return pd.DataFrame({f"lag{n}": candles.close.pct_change(n) * 100 for n in (1, 2, 5)}).fillna(0)


def labels(candles):
    return (candles.close.pct_change().shift(-1) * 100).fillna(0)


def trained(library, x, y):
    module = pytest.importorskip(library.partition(":")[0])
    if library == "lightgbm":
        return module.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(x, y)
    if library == "lightgbm:booster":
        return module.train({"verbose": -1, "num_threads": 1}, module.Dataset(x, y), 5)
    if library == "xgboost":
        return module.XGBRegressor(n_estimators=5, n_jobs=1).fit(x, y)
    if library == "statsmodels.api":
        return module.OLS(y, x).fit()
    if library == "statsmodels.formula.api":
        return module.ols("y ~ lag1 + np.abs(lag2)", x.assign(y=y)).fit()
    if library == "keras":
        module.utils.set_random_seed(0)
        model = module.Sequential([module.Input((3,)), module.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.train_on_batch(x.to_numpy(), y.to_numpy())
        return model
    return make_pipeline(StandardScaler(), LinearRegression()).fit(x, y)


class Predicts(Strategy):
    library: str = "sklearn"
    level: float = 0

    def fit(self, candles):
        self.model = trained(self.library, features(candles), labels(candles))

    def prepare(self, candles):
        quietly = {"verbose": 0, "batch_size": 1024} if self.library == "keras" else {}
        self.forecast = np.asarray(self.model.predict(features(candles), **quietly)).ravel()

    def on_candle(self, market):
        market.target(1 if self.forecast[-1] > self.level else 0)


LIBRARIES = [
    *("sklearn", "lightgbm", "lightgbm:booster", "xgboost", "statsmodels.api", "statsmodels.formula.api", "keras"),
]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_model_works_in_a_backtest_a_sweep_and_a_walk_forward_test(library):
    def holdings(training, first, until):
        model = trained(library, features(training), labels(training))
        return (np.ravel(model.predict(features(CANDLES))) > 0)[first:until].tolist()

    result = backtest(Predicts(library), CANDLES, start=500, fill="close", compiled=False)
    assert (result.position > 0).tolist() == holdings(CANDLES[:500], 500, 900)
    table = sweep(Predicts(library), CANDLES, {"level": [0, 9]}, start=500, fill="close", **QUIET)
    assert table.fills.tolist() == [len(result.fills), 0]
    walked = walk_forward(Predicts(library), CANDLES, train=500, test=200, fill="close", **QUIET)
    assert (walked.position > 0).tolist() == holdings(CANDLES[:500], 500, 700) + holdings(CANDLES[200:700], 700, 900)


class Formula(Predicts):
    def fit(self, candles):
        import statsmodels.formula.api as smf

        self.model = smf.ols("y ~ np.abs(lag1) + lag2", features(candles).assign(y=labels(candles))).fit()


@pytest.mark.parametrize("strategy", [Predicts("lightgbm"), Formula()], ids=["LightGBM", "a formula"])
def test_models_are_fitted_in_other_processes(strategy):
    settings = {"grid": {"level": [0, 0.01]}, "train": 500, "test": 200, **QUIET}
    here = walk_forward(strategy, CANDLES, **settings)
    assert here.equity.equals(walk_forward(strategy, CANDLES, pool="processes", **settings).equity)


class Native:
    """Like a library's model: it lives in C, and is not to be copied or looked into."""

    __module__ = "ctypes"

    def __init__(self):
        self.handle, self.calls = ctypes.pointer(ctypes.c_int()), []

    def __reduce_ex__(self, protocol):
        self.calls.append("pickled")
        raise ValueError("ctypes objects containing pointers cannot be pickled")

    def predict(self, rows):
        return np.asarray(rows)[:, 0]

    def fit(self, rows, answers):
        return self


def test_a_model_that_only_predicts_is_neither_copied_nor_pickled():
    class Keeps(Predicts):
        def fit(self, candles):
            self.model = Native()

    result = walk_forward(Keeps(), CANDLES, train=500, test=200, **QUIET)
    assert len(result.fills)
    assert result.strategy.model.calls == []


@pytest.mark.parametrize("make", [LinearRegression, Native])
def test_a_model_that_prepare_trains_on_all_candles_is_refused(make):
    class Retrains(Strategy):
        def fit(self, candles):
            self.model = make()

        def prepare(self, candles):
            self.rows = features(candles).to_numpy()
            self.model.fit(self.rows, labels(candles))

        def on_candle(self, market):
            market.target(self.model.predict(self.rows[-1:])[0] > 0)

    with pytest.raises(LookAheadError, match=r"self\.model"):
        backtest(Retrains(), CANDLES, start=500, compiled=False)


def test_a_pipeline_with_a_step_of_the_users_is_not_taken_on_trust():
    class Centres(Predicts):
        def fit(self, candles):
            steps = FunctionTransformer(lambda x: x - x.mean()), LinearRegression()
            self.model = make_pipeline(*steps).fit(features(candles), labels(candles))

    with pytest.raises(LookAheadError, match=r"self\.forecast"):
        backtest(Centres(), CANDLES, start=500, compiled=False)


def test_a_model_that_learns_in_a_hook_starts_each_run_afresh():
    class Online(Strategy):
        model: object

        def on_candle(self, market):
            if market.index:
                self.model.partial_fit([[1.0]], [market.close[-1] / market.close[-2]])

    model = SGDRegressor()
    assert backtest(Online(model), CANDLES[:20], compiled=False).strategy.model.t_ == 20
    assert not hasattr(model, "t_")

"""The examples of equity research, on real shares."""

import numpy as np
import pytest
from scipy.optimize import minimize

from tapewalk import backtest, read_portfolio
from tapewalk.specs.load_strategy import load_file

from support import ROOT, shared

pytestmark = pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")


def test_minimum_variance_holds_what_an_optimiser_finds():
    prices = read_portfolio(shared("data/us/raw_dividends_splits.csv.gz"))["2009":"2010"]
    example = load_file(ROOT / "examples/minimum_variance.py")
    result = backtest(example.MinimumVariance(), prices, fill="close", compiled=False)
    covariance = prices["close"].pct_change()[:"2010-06-01"][-126:].cov().to_numpy() * 1e4
    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(lambda w: w @ covariance @ w, np.full(7, 1 / 7), bounds=[(0, 1)] * 7, constraints=whole, tol=1e-12)
    np.testing.assert_allclose(result.weights.loc["2010-06-01"].to_numpy().ravel(), best.x, atol=1e-4)


def test_momentum_buys_only_members_and_the_survivors_flatter_it():
    honest, biased = load_file(ROOT / "examples/sp500_momentum.py").compare(shared("data/us")).values()
    assert "AVP" not in set(honest.fills.query("time > '2015-03-25 00:00Z'")["asset"])
    assert set(honest.fills["asset"]) - set(biased.fills["asset"]) >= {"ALTR", "BRCM"}
    assert biased.stats["cagr"] > honest.stats["cagr"]

"""A whole number counts candles, even where it looks like a year."""

from functools import partial

import pytest

from tapewalk import backtest, sweep
from tapewalk.data import synthetic_candles
from tapewalk.strategies import BuyAndHold


@pytest.mark.parametrize("name", ["start", "end"])
@pytest.mark.parametrize("run", [backtest, partial(sweep, grid={"fee": [0, 0.001]})], ids=["backtest", "sweep"])
def test_a_count_of_candles_that_is_one_of_their_years_gets_a_notice(run, name):
    with pytest.warns(UserWarning, match=f'for the year, write {name}="2026"'):
        run(BuyAndHold(), synthetic_candles(2100, interval="1d"), compiled=False, **{name: 2026})

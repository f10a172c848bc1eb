"""A whole number counts candles, even where it looks like a year."""

import pytest

from tapewalk import backtest
from tapewalk.data import synthetic_candles
from tapewalk.strategies import BuyAndHold


@pytest.mark.parametrize("name", ["start", "end"])
def test_a_count_of_candles_that_is_one_of_their_years_gets_a_notice(name):
    with pytest.warns(UserWarning, match=f'for the year, write {name}="2026"'):
        backtest(BuyAndHold(), synthetic_candles(2100, interval="1d"), compiled=False, **{name: 2026})

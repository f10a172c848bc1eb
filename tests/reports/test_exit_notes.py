"""A result says when an exit's price looks like a percentage."""

import pytest

from tapewalk import Strategy, backtest
from tapewalk.testing import candle_table


def notes_of(price, **exits):
    class Enters(Strategy):
        def on_candle(self, market):
            if market.index == 1:
                market.buy(1, **exits)

    return " ".join(backtest(Enters(), candle_table(price, price, price, price), start=1).notes)


@pytest.mark.parametrize("name", ["stop_loss", "take_profit"])
def test_a_share_given_as_an_exits_price_is_noted(name):
    assert f"0.02 is far below the close of 100. For a share of the entry price, use `{name}_pct`" in notes_of(
        100, **{name: 0.02}
    )


def test_a_cheap_coins_stop_is_not_noted():
    assert notes_of(0.025, stop_loss=0.02) == ""

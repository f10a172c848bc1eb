"""For a strategy's own pytest suite: candles to try it on, and assertions that should hold for any strategy."""

from tapewalk.testing.assertions import (
    assert_books_balance,
    assert_compiled_equals_plain,
    assert_deterministic,
    assert_no_lookahead,
    assert_position_within,
)
from tapewalk.testing.candles import candle_table, candles, portfolios

__all__ = [
    "assert_books_balance",
    "assert_compiled_equals_plain",
    "assert_deterministic",
    "assert_no_lookahead",
    "assert_position_within",
    "candle_table",
    "candles",
    "portfolios",
]

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tapewalk import SettingError
from tapewalk.indicators import bottom, crossed_above, crossed_below, crossings, top

NAN = np.nan
Asset = namedtuple("Asset", "tradable name_order")
Market = namedtuple("Market", "assets")


class View:
    """A series as a hook sees it."""

    def __init__(self, values, now):
        self.past = np.asarray(values, dtype=float)[: now + 1]

    def __getitem__(self, key):
        back = key[0] if isinstance(key, tuple) else key
        assert back in (-1, -2)
        return self.past[key] if -back <= len(self.past) else NAN


def test_a_cross_may_start_from_a_touch_but_not_from_a_nan():
    assert_array_equal(crossings([3, 1, 2, 3, 3, 2, 1, NAN, 3, 1], 2), [0, -1, 0, 1, 0, 0, -1, 0, 0, -1])
    assert_array_equal(crossings(2, [3, 1, 2, 3]), [0, 1, 0, -1])


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, NAN, np.inf])] * 2), min_size=1))
def test_crossings_are_what_the_hooks_see(pairs):
    a, b = np.array(pairs, dtype=float).T
    seen = [(View(a, now), View(b, now)) for now in range(len(a))]
    assert_array_equal(crossings(a, b), [crossed_above(x, y) - crossed_below(x, y) for x, y in seen])
    assert_array_equal(crossings(a, 1), [crossed_above(x, 1) - crossed_below(x, 1) for x, _ in seen])


@pytest.mark.parametrize("level", [2, 2.0, np.int64(2), np.float32(2)])
def test_a_level_of_any_type_on_either_side(level):
    assert crossed_above(View([1, 3], 1), level) is True
    assert crossed_below(level, View([1, 3], 1)) is True
    assert crossed_below(View([1, 3], 1), level) is False


def test_a_column_applies_to_tables_only():
    table, benchmark = View([[1, 3], [3, 1]], 1), View([2, 2], 1)
    assert [crossed_above(table, benchmark, column) for column in (0, 1)] == [True, False]
    assert [crossed_below(table, 2, column=column) for column in (0, 1)] == [False, True]
    with pytest.raises(SettingError, match="column per asset"):
        crossed_above(table, 2)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.DataFrame])
def test_whole_data_is_refused(container):
    with pytest.raises(SettingError, match="use crossings"):
        crossed_above(container([1.0, 3.0]), 2)


@given(
    st.lists(st.tuples(st.sampled_from([-np.inf, -1, 0, 1, 2, np.inf, NAN]), st.booleans()), max_size=30),
    st.integers(0, 35),
    st.randoms(),
)
def test_rankings_are_a_sort_by_score_then_name(entries, count, random):
    names = random.sample(range(len(entries)), len(entries))
    scores = np.array([score for score, _ in entries], dtype=float)
    market = Market([Asset(tradable, name) for (_, tradable), name in zip(entries, names, strict=True)])
    eligible = [i for i, asset in enumerate(market.assets) if asset.tradable and not np.isnan(scores[i])]
    for pick, sign in ((top, -1), (bottom, 1)):
        chosen = pick(market, scores, count)
        assert chosen.dtype == np.int64
        assert chosen.tolist() == sorted(eligible, key=lambda i: (sign * scores[i], names[i]))[:count]


@pytest.mark.parametrize(
    ("scores", "count", "message"),
    [
        ([1], 1, "each asset"),
        ([1, 2, 3], 1, "each asset"),
        ([1, 2], -1, "whole"),
        ([1, 2], 1.5, "whole"),
        ([1, 2], NAN, "whole"),
    ],
)
def test_bad_rankings_are_refused(scores, count, message):
    with pytest.raises(SettingError, match=message):
        top(Market([Asset(True, 0), Asset(True, 1)]), np.array(scores), count)

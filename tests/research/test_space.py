import itertools

import numpy as np
import pytest

from tapewalk import SettingError, sweep
from tapewalk.research.optimize.constraints import constraint
from tapewalk.research.optimize.lookahead_sample import covering
from tapewalk.research.optimize.search_space import Range, Space


def points(grid, where=None, samples=None, seed=0):
    space = Space(grid)
    return list(space.points(constraint(where, space.names, {"limit": 4}), samples, seed))


def test_the_last_name_varies_fastest():
    found = points({"a": [3, 1], "b": "xy", "c": (1.5, None, True)})
    assert [tuple(each.values()) for each in found] == list(itertools.product([3, 1], ["xy"], [1.5, None, True]))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (Range(0.1, 0.3, 0.1), [0.1, 0.2, 0.3]),
        (Range(10, 21, 5), [10, 15, 20]),
        (Range(1, 3), [1, 2, 3]),
        (range(9, 0, -4), [9, 5, 1]),
        (np.arange(2), [0, 1]),
        ({30, 4}, [4, 30]),
        ([2, 1, 2], [2, 1]),
        ([(1, 2), (3, 4)], [(1, 2), (3, 4)]),
        (iter([7]), [7]),
    ],
)
def test_values(values, expected):
    found = [each["x"] for each in points({"x": values})]
    assert found == expected
    assert [*map(type, found)] == [*map(type, expected)]


def test_a_list_of_combinations():
    listed = [{"a": 1, "b": 2}, {"b": 9, "a": 5}]
    assert points(listed) == listed
    with pytest.raises(SettingError, match="same names"):
        points([{"a": 1}, {"b": 1}])


@pytest.mark.parametrize(
    "where",
    [
        "a < b and a + b <= limit",
        lambda b, a, limit: a < b and a + b <= limit,
        lambda p: p.a < p["b"] and p.a + p.b <= 4,
        lambda **p: p["a"] < p["b"] <= 4 - p["a"],
    ],
)
def test_constraints(where):
    assert points({"a": [1, 2, 3], "b": [1, 2, 3]}, where) == [{"a": 1, "b": 2}, {"a": 1, "b": 3}]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("aa < 2", "did you mean 'a'"),
        ("a <", "cannot be read"),
        ("a ** a > 1", "may use comparisons"),
        ("a.real > 1", "not a parameter"),
        ("a / 0", "ZeroDivisionError"),
        ("a > 5", "no combination"),
    ],
)
def test_bad_constraints(where, message):
    with pytest.raises(SettingError, match=message):
        points({"a": [1, 2]}, where)


@pytest.mark.parametrize("size", [30, 10**9])
def test_samples_are_seeded_distinct_allowed_and_in_grid_order(size):
    grid = {"a": range(size), "b": range(size)}
    pairs = [(each["a"], each["b"]) for each in points(grid, "a < b", 200)]
    assert pairs == sorted(set(pairs))
    assert len(pairs) == 200
    assert all(a < b for a, b in pairs)
    assert points(grid, samples=9) == points(grid, samples=9) != points(grid, samples=9, seed=1)


def test_continuous_ranges():
    found = points({"rate": Range(1e-6, 1.0, log=True), "share": Range(0.0, 2.0)}, samples=2000)
    assert np.median([np.log10(each["rate"]) for each in found]) == pytest.approx(-3, abs=0.2)
    assert np.median([each["share"] for each in found]) == pytest.approx(1, abs=0.1)
    assert len(points({"a": [1, 2]}, samples=50)) == 2


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"fast": range(10**6), "slow": range(10**6)}, "1,000,000,000,000 combinations"),
        ({"fast": range(10**30)}, "the limit is 1,000,000"),
        ({"units": Range(0, 1, 1e-9)}, "1,000,000,001 combinations"),
        ({"fast": itertools.count()}, "more than 1,000,000"),
        ({"units": Range(0.0, 1.0)}, "has no step"),
        ({"fast": []}, "no values"),
        ({"fats": [1]}, "did you mean 'fast'"),
        ({"fee": [0, 5]}, "fee must be"),
        ([1, 2], "a grid maps names"),
    ],
)
def test_a_bad_grid_is_refused_before_the_candles_are_looked_at(cross, grid, message):
    with pytest.raises(SettingError, match=message):
        sweep(cross, None, grid)


def test_spot_checks_take_in_every_option_and_the_ends_of_ranges():
    grid = {"shift": range(-1, 50), "mode": list("abcdefghijkl"), "centred": [False, True]}
    space = Space(grid).points(None, None, 0)
    chosen = [space[row] for row in covering(space, np.ones(len(space), bool), np.zeros(len(space), bool))]
    assert {-1, 0, 49} <= {each["shift"] for each in chosen}
    assert {each["mode"] for each in chosen} == set(grid["mode"])
    assert {each["centred"] for each in chosen} == {False, True}
    assert len(chosen) < 20

"""How each figure is named and written, wherever it is shown."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

DASH = "-"
_LONGEST_TAG = 40
_REASONS = {
    "target": "signal",
    "market": "market order",
    "at_close": "order at the close",
    "limit": "limit order",
    "stop": "stop order",
    "delisted": "delisting",
}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """A user's text on one line, with the characters that would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def number(value: float, decimals: int = 2) -> str:
    if not math.isfinite(value):
        return DASH
    if abs(value) >= 1e7:
        return f"{value:.1e}"
    return f"{value:z,.{0 if abs(value) >= 1000 else decimals}f}"


def percent(value: float, decimals: int = 2) -> str:
    return number(value * 100, decimals) + "%" if math.isfinite(value) else DASH


def fine_percent(value: float) -> str:
    """With the digits that a fee, or the return of one short candle, needs."""
    return percent(value, 2 if abs(value) >= 0.01 else 5 if 1e-12 < abs(value) < 1e-4 else 3)


def confidence(value: float) -> str:
    """Never rounded to a certainty."""
    return ">99.9%" if value > 0.999 else "<0.1%" if value < 0.001 else percent(value, 1)


def money(value: float) -> str:
    if not math.isfinite(value):
        return DASH
    if abs(value) >= 1e12 or 1e-10 < abs(value) < 0.1:
        return f"{value:.3g}"
    return f"{value:z,.{0 if abs(value) >= 10_000 else 2}f}"


def exact(value: float) -> str:
    """A price or a quantity, to seven digits."""
    if not math.isfinite(value):
        return DASH
    return f"{value:z,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:z,.7g}"


def reason(name: object, tag: str = "") -> str:
    """Why a fill happened. The word "target", for a position asked for, would read as a profit target."""
    words = _REASONS.get(str(name), str(name).replace("_", " "))
    return f"{words}: {short(tag)}" if tag else words


def short(text: object) -> str:
    """A user's tag, cut to what a table's cell or a tooltip has room for."""
    whole = plain(text)
    return whole if len(whole) <= _LONGEST_TAG else f"{whole[: _LONGEST_TAG - 1]}…"


def count(value: float) -> str:
    return f"{value:,.0f}" if math.isfinite(value) else DASH


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def duration(days: float) -> str:
    if not math.isfinite(days):
        return DASH
    for unit, per_day in (("d", 1), ("h", 24), ("min", 1440)):
        if days * per_day >= 1 or days == 0:
            return f"{number(days * per_day, 1)} {unit}"
    return f"{number(days * 86_400, 1)} s"


def time_pattern(times: pd.DatetimeIndex) -> str:
    """As fine as these candles need."""
    sample = times[:1200]
    pattern = "%Y-%m-%d" if (sample == sample.normalize()).all() else "%Y-%m-%d %H:%M"
    return pattern + (":%S" if sample.second.to_numpy().any() else "")


def time_writer(times: pd.DatetimeIndex) -> Callable[[Any], str]:
    pattern = time_pattern(times)
    return lambda time: DASH if pd.isna(time) else time.strftime(pattern)


class Figure(NamedTuple):
    name: str
    label: str
    write: Callable[[float], str]
    meaning: str
    brief: bool = False  # also shown in a terminal or notebook


GROUPS = {
    "Return": (
        Figure("total_return", "Total return", percent, "Compounded over the whole run", True),
        Figure("cagr", "CAGR", percent, "Compound growth a year of 365.25 days", True),
        Figure("sharpe", "Sharpe", number, "Mean excess return over its deviation, annualised", True),
        Figure("sortino", "Sortino", number, "Mean excess return over the downside deviation, annualised", True),
        Figure("calmar", "Calmar", number, "CAGR over the maximum drawdown", True),
        Figure("profit", "Profit", money, "Change in equity after costs, less deposits"),
        Figure("final_equity", "Final equity", money, "Cash and positions at the last close", True),
    ),
    "Risk": (
        Figure("volatility", "Volatility", percent, "Deviation of returns, annualised", True),
        Figure("max_drawdown", "Max drawdown", percent, "Deepest fall from a peak, at closes", True),
        Figure("longest_drawdown_days", "Longest drawdown", duration, "From a peak to its recovery or the end", True),
        Figure("value_at_risk", "VaR 95%, a candle", fine_percent, "One candle in twenty does worse"),
        Figure("conditional_value_at_risk", "CVaR 95%, a candle", fine_percent, "Mean of the worst 5% of candles"),
        Figure("skew", "Skew", number, "Below 0, the large moves tend to be losses"),
        Figure("kurtosis", "Excess kurtosis", number, "Above 0, tails are fatter than normal"),
    ),
    "Trades": (
        Figure("trades", "Closed trades", count, "Each runs from flat to flat", True),
        Figure("open_trades", "Open trades", count, "Still held at the end, marked at the last close"),
        Figure("win_rate", "Win rate", percent, "Closed trades with a profit after costs", True),
        Figure("profit_factor", "Profit factor", number, "Winners' profit over losers' loss", True),
        Figure("expectancy", "Expectancy", money, "Mean profit of a closed trade, after costs"),
        Figure("average_trade", "Average trade", percent, "Mean profit over the value entered"),
        Figure("best_trade", "Best trade", percent, "Profit over the value entered"),
        Figure("worst_trade", "Worst trade", percent, "Profit over the value entered"),
        Figure("holding_days", "Holding time", duration, "Mean time from entry to exit"),
        Figure(
            "worst_excursion", "Worst excursion", percent, "Furthest the price went against any trade, before costs"
        ),
        Figure("best_excursion", "Best excursion", percent, "Furthest the price went in favour of any trade"),
    ),
    "Exposure and costs": (
        Figure("exposure", "Time in market", percent, "Closes with a position", True),
        Figure("average_leverage", "Average leverage", number, "Gross positions over equity"),
        Figure("turnover", "Turnover a year", number, "Value traded a year over average equity"),
        Figure("fees", "Fees", money, "Commissions paid"),
        Figure("slippage", "Slippage", money, "Lost to fills worse than the quote"),
        Figure("financing", "Financing", money, "Interest and funding paid"),
        Figure("costs", "Costs paid", money, "Fees, slippage and financing", True),
        Figure("break_even_fee", "Break-even fee", fine_percent, "Profit before fees over the value traded", True),
    ),
    "Against the benchmark": (
        Figure("benchmark_return", "Benchmark return", percent, "Over the same span, without costs", True),
        Figure("benchmark_sharpe", "Benchmark Sharpe", number, "Over the same span, without costs"),
        Figure("benchmark_max_drawdown", "Benchmark drawdown", percent, "Its deepest fall from a peak"),
        Figure("alpha", "Alpha", percent, "Return a year that beta does not explain", True),
        Figure("beta", "Beta", number, "Sensitivity to the benchmark's returns", True),
        Figure("correlation", "Correlation", number, "With the benchmark's returns"),
        Figure("information_ratio", "Information ratio", number, "Return beyond the benchmark over its deviation"),
    ),
    "Luck": (
        Figure("edge_t", "Edge t-statistic", number, "Of what timing and selection added to merely holding", True),
        Figure(
            "probabilistic_sharpe", "Probabilistic Sharpe", confidence, "That Sharpe is above 0, by skill or not", True
        ),
        Figure("sharpe_low", "Sharpe, 95% low", number, "From a block bootstrap of the returns", True),
        Figure("sharpe_high", "Sharpe, 95% high", number, "From a block bootstrap of the returns", True),
        Figure("drawdown_low", "Drawdown, 95% worst", percent, "Maximum drawdown in a block bootstrap"),
        Figure("drawdown_high", "Drawdown, 95% best", percent, "Maximum drawdown in a block bootstrap"),
    ),
}

# Of charts, and of the tables of trials and folds.
_OTHERS = (
    Figure("account_return", "Account's return", percent, "Growth of the account's own equity", True),
    Figure("return", "Return", percent, "Compounded over the window"),
    Figure("drawdown", "Drawdown", percent, "Fall from the highest close so far"),
    Figure("fills", "Fills", count, "Orders and exits that traded"),
    Figure("rejections", "Rejected orders", count, "Orders that the account could not take"),
    Figure("objective", "Objective", lambda value: number(value, 3), "What the sweep's own function gave"),
    Figure("deflated_sharpe", "Deflated Sharpe", confidence, "Confidence that the winner is better than luck"),
    Figure(
        "pbo", "Overfitting probability", lambda value: percent(value, 0), "How often a winner's lead does not last"
    ),
)
FIGURES = {figure.name: figure for figures in (*GROUPS.values(), _OTHERS) for figure in figures}
_FROM_RETURNS = {"return", "drawdown"} | {
    figure.name
    for group in ("Return", "Risk", "Against the benchmark", "Luck")
    for figure in GROUPS[group]
    if figure.write is not money and not figure.name.startswith(("benchmark_", "edge_"))
}


def is_per_unit(name: str, basis: str) -> bool:
    """Whether this figure of a run on this return basis describes one unit of the asset, and not the account."""
    return basis == "per_unit" and name in _FROM_RETURNS


def figure_named(name: str, basis: str = "equity") -> Figure:
    """The figure behind a key such as `max_drawdown` or a fold's `test_sharpe`, labelled for a return basis."""
    window, _, rest = name.partition("_")
    if name not in FIGURES and (word := {"train": "Training", "test": "Test"}.get(window)) and rest:
        own = figure_named(rest, basis)
        return own._replace(name=name, label=f"{word} {in_a_sentence(own.label)}")
    figure = FIGURES.get(name) or Figure(name, name.replace("_", " ").capitalize(), number, "")
    what, comma, detail = figure.label.partition(",")
    return figure._replace(label=f"{what} per unit{comma}{detail}") if is_per_unit(name, basis) else figure


def in_a_sentence(label: str) -> str:
    """A label without its capital, unless it begins with a name or an abbreviation."""
    is_name = label.startswith(("Sharpe", "Sortino", "Calmar", "VaR")) or label[:2].isupper()
    return label if is_name else label[:1].lower() + label[1:]

"""Forty published trading ideas, each written for Tapewalk in the habits of the community that it came from.

They are a sample of how people write, so do not tidy them, or change them to suit the compiler or the look-ahead proof.
Only the ideas are borrowed; each docstring names its source.
"""

from tapewalk.data import synthetic_candles

from . import backtesting_style, backtrader_style, freqtrade_style, jesse_style

STRATEGIES = {
    strategy.__name__: strategy
    for module in (freqtrade_style, backtesting_style, backtrader_style, jesse_style)
    for strategy in module.STRATEGIES
}
PORTFOLIOS = {"InformativeLeader", "WeekdayBrackets", "RegressionPair", "MomentumRotation", "CrossSectionalReversion"}
SETTINGS = {"cash": 100_000, "fee": 0.0002, "leverage": 2}

ASSETS = ("AAA", "BBB", "CCC", "DDD", "EEE")
FIVE_MINUTES = {"interval": "5m", "volatility": 1.5}
HOURLY = {"interval": "1h", "volatility": 0.6}
DAILY = {"interval": "1d", "volatility": 0.25, "start": "1980-01-01"}
MARKETS = {
    **{strategy.__name__: FIVE_MINUTES for strategy in freqtrade_style.STRATEGIES},
    **{strategy.__name__: DAILY for strategy in backtrader_style.STRATEGIES},
    "BandDip": {"interval": "5m", "volatility": 2.5},
    "FastRsiDip": {"interval": "5m", "volatility": 3.5},
    "SarStoploss": HOURLY,
    "VolatilityBurst": HOURLY,
    "TradingHours": HOURLY,
    "WeeklyDailyRsi": DAILY,
    "FourAverages": DAILY,
    "MorningRange": FIVE_MINUTES,
    "TrendScalper": FIVE_MINUTES,
    "SessionBreakout": {"interval": "15m", "volatility": 0.4},
    "PercentGrid": {"interval": "5m", "volatility": 0.6},
}


def candles_for(name, count):
    """Seeded candles that suit the named strategy; for a portfolio, a dict of them by asset."""
    seed = 10 * list(STRATEGIES).index(name)
    market = MARKETS.get(name, HOURLY)
    if name in PORTFOLIOS:
        return {
            asset: synthetic_candles(count, seed=seed + i, price=100.0 + 20 * i, **market)
            for i, asset in enumerate(ASSETS)
        }
    return synthetic_candles(count, seed=seed, price=100.0, **market)

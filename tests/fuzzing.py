# ruff: noqa: E501
"""Random strategies from a grammar of what people write, run compiled and as Python.

`python tests/fuzzing.py 5000` goes on until that many have compiled and run to their end.
"""

import collections
import contextlib
import io
import random
import sys
import warnings

import numpy as np

from tapewalk import CompileError, StrategyError, backtest
from tapewalk.data import synthetic_candles

from differential import NAMES, exactly

# By sort of expression, its forms; the first few have no parts. {x} is a number, {n} a small whole number, {b} a
# condition, {s} text, {w} an array, {l} a list, {t} a time and {o} anything.
GRAMMAR = {
    "x": (
        """M.close[-1] ; M.open[-1] ; M.low[-2] ; M.volume[-1] ; self.average[-1] ; self.average[-3] ; self.total ; 0 ;
        1.5 ; -2 ; 100 ; 0.1 ; M.position ; M.entry_price ; market.equity ; self.frame.streak[-2] ; self.frame['gap'][-1] ;
        self.size ; self.levels[0] ; self.lot.price ; self.pair.low ; SCALE ; np.nan ; value ; self.matrix[-1, 1]""",
        """({x} + {x}) ; ({x} - {x}) ; ({x} * {x}) ; ({x} / M.close[-1]) ; ({x} / {x}) ; (-{x}) ; abs({x}) ; {n} ; {n} ;
        min({x}, {x}) ; max({x}, {x}) ; max({x}, {x}, {x}) ; ({x} if {b} else {x}) ; round({x}, 2) ; ({x} // 3) ; ({x} % 7) ;
        ({x}) ** 2 ; float({x}) ; math.sqrt(abs({x})) ; np.log(abs({x}) + 1) ; math.tanh({x}) ; np.sign({x}) ; np.exp(-abs({x})) ;
        {w}.mean() ; np.std({w}) ; {w}.std(ddof=1) ; {w}.sum() ; {w}.max() ; np.min({w}) ; np.median({w}) ; {w}[-1] ; {w}[0] ;
        np.nanmean({w}) ; np.percentile({w}, 80) ; max({w}) ; sum({l}) ; sum(each * 2 for each in {l}) ; max({l}, default=0) ;
        np.mean({l} + [{x}]) ; ({l} or [0])[-1] ; self.counts.get({s}, 0) ; (self.stop or {x}) ; ({b} * {x}) ; ({b} + {b}) ;
        self.scaled({x}) ; self.scaled({x}, by={x}) ; self.doubled ; np.clip({x}, -1, 101.0) ; self.lot.value() ;
        ({t} - self.since).total_seconds() ; np.maximum({x}, {x}) ; sum(lot.units for lot in self.lots) ; self.pair.width ;
        self.frame.gap[-1 - {n}] ; self.config['limit'] ; np.dot(M.close[-5:], WEIGHTS) ; self.tally[{n}]""",
    ),
    "n": (
        "1 ; 2 ; 3 ; self.period ; market.index % 4 ; market.weekday ; len(self.levels) % 5 ; self.count % 3",
        """int({b}) ; ({n} if {b} else {n}) ; min({n}, {n}) ; np.argmax({w}) % 4 ; len({l}) % 4 ; {t}.hour % 5 ; len({s}) % 3 ;
        ({w} > 100).sum() % 4 ; sum(1 for each in {l} if each > {x}) % 4 ; {t}.weekday() ; len(M.orders) % 3""",
    ),
    "b": (
        """self.flag ; M.position == 0 ; M.position > 0 ; market.new_day ; self.frame.up[-1] ; self.frame['up'][-3] ; True ;
        self.stop is None ; self.mode is Side.LONG ; self.flag is True ; market.index % 3 == 0 ; self.side is not None""",
        """{x} > {x} ; {x} <= {x} ; {x} == {x} ; {x} != {x} ; {x} < {x} < {x} ; ({b} and {b}) ; ({b} or {b}) ; (not {b}) ;
        {s} == {s} ; self.side != {s} ; self.side in ('long', None) ; {s} in self.counts ; math.isnan({x}) ; np.isnan({x}) ;
        pd.notna({x}) ; any(each > {x} for each in {l}) ; all(each < {x} for each in {w}) ; ({w} > {x}).any() ; bool({l}) ;
        ({b} & {b}) ; {t} > self.since ; {t}.date() != self.day ; {t}.time() >= dt.time(9, 30) ; isinstance({o}, float) ;
        {t} - self.since >= dt.timedelta(hours=5) ; ({n}, {n}) == self.pattern ; ({x}, {n}) < ({x}, {n}) ; {o} == {o} ;
        indicators.crossed_above(M.close, self.average) ; market.status(self.order) == 'open' ; {n} in self.tally ;
        (self.stop is not None and {x} < self.stop) ; self.mode == Side.SHORT ; {n} in {l} ; {s} in self.seen""",
    ),
    "s": (
        "'long' ; 'short' ; self.name ; M.name ; self.mode.value ; str(self.frame.label[-1]) ; market.status(self.order)",
        "({s} if {b} else {s}) ; f'{{self.count}}_{{self.side}}' ; ({s} + '_') ; ('%.1f' % {x}) ; str({n}) ; {s}.upper() ; (self.side or {s}) ; str({t}.date())",
    ),
    "w": (
        "M.close[-5:] ; M.high[-6:-1] ; self.average[-5:] ; self.ring ; self.frame.streak[-5:] ; self.matrix[-5:, 0] ; WEIGHTS",
        """({w} - {w}) ; ({w} * {x}) ; ({w} / {w}) ; np.abs({w}) ; np.log({w}) ; {w}[::-1] ; np.where({w} > {x}, {w}, 0) ;
        np.diff(M.close[-6:]) ; np.cumsum({w}) ; np.maximum({w}, {x}) ; np.array([{x}, 1.0, 2, {x}, 4]) ; np.append({w}[1:], {x}) ;
        np.sort({w}) ; {w}.copy() ; ({w} ** 2) ; np.roll({w}, 1)""",
    ),
    "l": (
        "self.levels ; self.history ; list(self.recent) ; list(self.counts.values()) ; [lot.price for lot in self.lots]",
        """[{x}, {x}] ; {l}[-3:] ; sorted({l}) ; sorted({l}, key=abs, reverse=True) ; [each - {x} for each in {l}] ; {w}.tolist() ;
        [each for each in {l} if each > {x}] ; ({l} + {l})[:6] ; [one * other for one, other in zip({l}, {w})] ;
        [place for _, place in sorted((each, place) for place, each in enumerate({l}))]""",
    ),
    "t": (
        "market.time ; self.since ; self.frame.when[-1]",
        "({t} + pd.Timedelta(hours=7)) ; {t}.normalize() ; max({t}, {t})",
    ),
    "o": (
        "None ; self.side ; self.stop ; self.mode ; self.anything",
        "float({x}) ; {s} ; bool({b}) ; ({o} if {b} else {o})",
    ),
}
STATEMENTS = """value = {x} ; value += {x} ; self.total += {x} ; self.total = {x} ; self.count += 1 ; self.count = {n} ;
    self.flag = {b} ; self.side = {s} ; self.side = None ; self.stop = {x} ; self.stop = None ; self.anything = {o} ;
    self.mode = Side.LONG if {b} else Side.SHORT ; self.history.append({x}) ; self.history = {l}[-8:] ; self.recent.append({x}) ;
    self.history and self.history.pop(0) ; self.levels[{n} % 3] = {x} ; self.levels.sort() ; self.alias.reverse() ;
    self.counts[{s}] = {x} ; self.counts.pop({s}, None) ; self.tally[{n}] += 1 ; self.seen.add({s}) ; self.seen.discard({s}) ;
    self.ring[{n} % 5] = {x} ; self.ring[1:] = self.ring[:-1] ; self.ring = {w} * 1.0 ; self.ring += {w} ; self.lot.price = {x} ;
    self.lots.append(Lot({x}, units={n})) ; self.lots = [lot for lot in self.lots if lot.price > {x}][-4:] ;
    self.lot = self.lots[-1] if self.lots else Lot({x}) ; self.lot.notes.append({o}) ; self.pair = Pair({x}, {x}) ;
    self.since = {t} ; self.day = {t}.date() ; self.pattern = ({n}, {n}) ; value, self.total = self.total, value ;
    market.record('a', {x}) ; M.record('b', {b}) ; print({o}, f'{{value:.3f}}', '{{:+}}'.format({x}), {t}) ; M.target({n}) ; M.target(-{n}) ;
    M.target_weight(0.2 * {b}) ; self.order = M.buy({n}, limit=M.close[-1] * 0.999, expires=2) ; M.cancel(self.order) ;
    M.sell(1, stop_loss_pct=0.01, take_profit_pct=0.002 * (1 + {n})) ; M.set_exits(trail_pct=0.004) ; M.cancel_all()"""
BLOCKS = [
    *["if {b}:"] * 4,
    "for step in range({n}):",
    "for value in list({l}):",
    "for step, value in enumerate({w}):",
    "for key, value in list(self.counts.items()):",
]
TEMPLATE = """
SCALE, WEIGHTS = 2, np.arange(5) / 10

class Fuzzed(Strategy):
    period: int = 2
    size: float = {size}
    name: str = "long"
    warmup = {warmup}

    def prepare(self, candles):
        one = candles.xs("A", axis=1, level=1) if {is_portfolio} else candles
        self.average, up = one.close.rolling(4).mean(), one.close > one.open
        labels = up.map({{True: "long", False: "short"}})
        self.frame = one.assign(up=up, streak=up.cumsum(), gap=one.close.diff(), label=labels, when=one.index)
        self.matrix = one[["open", "close"]].to_numpy()
        self.total = self.count = 0
        self.flag, self.mode, self.pattern, self.since = False, Side.SHORT, [1, 2], one.index[0]
        self.side = self.stop = self.order = self.anything = self.day = None
        self.levels = self.alias = [99, 100.5, 101]
        self.history, self.recent, self.ring, self.lots = [], deque(maxlen=4), np.zeros(5), []
        self.counts, self.tally, self.seen, self.config = {{"long": 1}}, defaultdict(int), set(), {{"limit": 3, "on": True}}
        self.lot, self.pair = Lot(100), Pair(1, 2)

    @property
    def doubled(self):
        return 2 * self.size

    def scaled(self, amount, by=0.5):
        return 0 if amount < 0 else amount * by

    def on_candle(self, market):
        M, value = market{asset}, 1
{on_candle}
"""
ON_FILL = """
    def on_fill(self, market, fill):
        M, value = market{asset}, fill.price if fill.reason != "stop_loss" else fill.units
{on_fill}
"""
STATE = "total count flag mode pattern since side stop order anything day levels alias history recent ring lots counts tally seen lot pair"


def _forms(text):
    return [" ".join(form.split()) for form in text.split(" ;")]


class Writer(dict):
    def __init__(self, seed):
        self.random, self.depth = random.Random(seed), 0

    def __getitem__(self, sort):
        leaves, branches = map(_forms, GRAMMAR[sort])
        self.depth += 1
        text = self.random.choice(
            branches if self.random.random() < 0.75**self.depth * 1.1 and self.depth < 4 else leaves
        ).format_map(self)
        self.depth -= 1
        return f"({text})" if sort in "nb" else text

    def block(self, count, indent, in_loop=False):
        lines, pad = [], " " * indent
        for _ in range(count):
            if indent < 16 and self.random.random() < 0.3:
                head = self.random.choice(BLOCKS)
                lines += [
                    pad + head.format_map(self),
                    self.block(self.random.randint(1, 2), indent + 4, in_loop or head[0] == "f"),
                ]
                if self.random.random() < 0.3:
                    lines += [pad + "else:", self.block(1, indent + 4, in_loop)]
            elif indent > 8 and self.random.random() < 0.08:
                lines.append(pad + self.random.choice(["break", "continue"] if in_loop else ["return"]))
            else:
                lines.append(pad + self.random.choice(_forms(STATEMENTS)).format_map(self))
        return "\n".join(lines)

    def source(self, is_portfolio):
        choose = self.random.choice
        text = TEMPLATE + (ON_FILL if self.random.random() < 0.15 else "")
        return text.format(
            size=choose(["1", "0.5", "np.float64(2)"]),
            warmup=choose([0, 6, 6]),
            is_portfolio=is_portfolio,
            asset=choose(['.assets["A"]', ".assets[market.index % 2]"]) if is_portfolio else "",
            on_candle=self.block(self.random.randint(1, 3), 8),
            on_fill=self.block(1, 8),
        )


def _candles(seed):
    candles = synthetic_candles(60, seed=seed, price=100, interval="1h", start="2024-11-02").tz_convert(
        "America/New_York"
    )
    candles.iloc[30:37, :4] = 100.1  # ties
    return candles


CANDLES = [_candles(seed) for seed in range(3)]


def _outcome(strategy, candles, compiled):
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = backtest(strategy, candles, compiled=compiled, check=False, fee=0.001)
        except CompileError as error:
            assert "bug" not in str(error), error
            return None
        except StrategyError as error:
            return str(error)
    recorded = {name: exactly(np.array(values)) for name, values in result.recorded.items()}
    state = exactly([getattr(result.strategy, name) for name in STATE.split()])
    return result.equity_values.tobytes(), result.fills.to_csv(), recorded, state, printed.getvalue()


def try_one(seed):
    """Says how it went: "compiled", "python" where it fell back, or "raised" where Python raised."""
    is_portfolio = seed % 5 == 4
    source, scope = Writer(seed).source(is_portfolio), dict(NAMES)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(source, scope)
    candles = {"B": CANDLES[1], "A": CANDLES[0]} if is_portfolio else CANDLES[seed % 3]
    plain = _outcome(scope["Fuzzed"](), candles, False)
    try:
        # The first run is checked against Python, which then has the last word. The second is compiled code alone.
        outcomes = [_outcome(scope["Fuzzed"](), candles, True) for _ in range(2)]
        assert all(each in (plain, None) for each in outcomes), "they differ"
    except AssertionError as error:
        raise AssertionError(f"seed {seed}: {error}\n{source[source.index('    def on_candle') :]}") from None
    return "raised" if isinstance(plain, str) else "python" if None in outcomes else "compiled"


if __name__ == "__main__":
    wanted, seed = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    tally = collections.Counter()
    while tally["compiled"] < wanted:
        try:
            tally[try_one(seed)] += 1
        except AssertionError as error:
            tally["different"] += 1
            print(error, flush=True)
        seed += 1
        if seed % 250 == 0 or tally["compiled"] == wanted:
            print(f"up to seed {seed}: {dict(tally)}", flush=True)
    sys.exit(tally["different"] > 0)

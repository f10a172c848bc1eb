"""How far to trust the best of many trials (Bailey and López de Prado)."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from tapewalk.arrays import Floats, Integers
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel
from tapewalk.reports import probabilistic_sharpe
from tapewalk.reports.formatting import confidence, counted, number, percent
from tapewalk.reports.metrics.edge import CONVINCING_T
from tapewalk.reports.metrics.main_figures import moments_of
from tapewalk.reports.metrics.numeric import NEGLIGIBLE
from tapewalk.reports.verdict import against_holding, market_s_part
from tapewalk.runner.result import Result

BLOCKS = 12  # of time; half of them can be chosen in 924 ways
FEWEST_RETURNS = 4 * BLOCKS
_DRAWS, _FALSE_PASSES = 1024, 0.05


def expected_best(trials: int, variance: float) -> float:
    """The highest Sharpe ratio to expect among trials without skill, whose ratios have this variance."""
    if trials < 2:
        return 0.0
    quantile, weight = NormalDist().inv_cdf, np.euler_gamma
    return math.sqrt(variance) * ((1 - weight) * quantile(1 - 1 / trials) + weight * quantile(1 - 1 / trials / math.e))


def deflated_sharpe(sharpe: float, count: int, skew: float, kurtosis: float, trials: int, variance: float) -> float:
    """The confidence that a true Sharpe ratio exceeds `expected_best`. Ratios are per candle; `kurtosis` is raw."""
    return probabilistic_sharpe(sharpe, count, skew, kurtosis, expected_best(trials, variance))


@kernel(reorder_sums=True)
def sum_blocks(equity: Floats, capital: float, returns: Floats | None, hurdle: float, sums: Any) -> None:
    """Fill `sums` (block, 2) with the sums of excess returns and of their squares. `returns` replace the equity's."""
    count, blocks = len(equity) - 1, len(sums)
    for block in range(blocks):
        begin, end = block * count // blocks, (block + 1) * count // blocks
        total = squares = 0.0
        if returns is None and begin == 0 and end > 0:
            total = equity[1] / capital - 1.0 - hurdle
            squares, begin = total * total, 1
        for step in range(end - begin):
            row, after = np.uint64(begin + step), np.uint64(begin + step + 1)  # unsigned, so that the loop vectorises
            if returns is None:
                excess = (equity[after] / equity[row] - 1.0 if equity[row] > 0 else 0.0) - hurdle
            else:
                excess = returns[row] - hurdle
            total += excess
            squares += excess * excess
        sums[block, 0], sums[block, 1] = total, squares


def sharpe_of(sums: Floats, count: float) -> Floats:
    """Per candle, from the sums (2, ...) of `count` returns and of their squares. A trial that stood aside scores 0."""
    total, squares = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        deviation = np.sqrt((squares - total * total / count) / (count - 1))
        # Sums are kept in single precision, so steady returns leave a deviation of that much rounding.
        return np.where(
            deviation > np.maximum(np.abs(total) * (1e-3 / count), NEGLIGIBLE), total / count / deviation, 0
        )


class Splits(NamedTuple):
    """For each way to choose half of the blocks: the best trial's sums there and in the other half, and its rank."""

    inside: Floats
    outside: Floats
    ranks: Floats  # in the other half, between 0 (the worst) and 1; ties share their places

    @property
    def probability_of_overfitting(self) -> float:
        return float(np.mean(self.ranks <= 0.5))


def cross_validate(chunks: Callable[[], Iterable[np.ndarray]], count: int = BLOCKS) -> Splits:
    """Combinatorially symmetric cross-validation by Sharpe. Each `chunks()` has all sums (trial, block, 2)."""
    # A bit for each block of a half. Read backwards, these are each other's other halves.
    halves = np.flatnonzero(np.bitwise_count(np.arange(1 << count)) == count // 2)
    best, bars, places = np.full(len(halves), -np.inf), np.zeros(len(halves)), np.full(len(halves), 0.5)
    winners, trials = np.zeros((len(halves), count, 2)), 0
    for blocks in chunks():
        _find_winners(blocks, halves, best, bars, winners)
    for blocks in chunks():
        _count_worse(blocks, halves, bars, places)
        trials += len(blocks)
    chosen = (halves[:, None] >> np.arange(count) & 1).astype(float)
    inside, outside = (np.einsum("sb,sbf->fs", half, winners) for half in (chosen, 1 - chosen))
    return Splits(inside, outside, places[::-1] / (trials + 1))


@routine
def _score_halves(sums: Any, halves: Integers, parts: Floats, scores: Floats) -> None:
    """A figure for each half that ranks trials as their Sharpe ratios do, and needs no root."""
    early = len(sums) // 2
    for side in range(2):  # the sums of every subset of the early blocks, and of the late ones
        for bit in range(early):
            for subset in range(1 << bit):
                for figure in range(2):
                    grown = parts[side, subset, figure] + sums[side * early + bit, figure]
                    parts[side, subset + (1 << bit), figure] = grown
    for split in range(len(halves)):
        low, high = np.uint64(halves[split] & ((1 << early) - 1)), np.uint64(halves[split] >> early)
        total, squares = parts[0, low, 0] + parts[1, high, 0], parts[0, low, 1] + parts[1, high, 1]
        scores[split] = total * abs(total) / (squares + 1e-300)


@kernel(heavy=True)
def _find_winners(blocks: Any, halves: Integers, best: Floats, bars: Floats, winners: Floats) -> None:
    """Update each half's best score and that trial's sums; and at the other half's place in `bars`, its score there."""
    count, size = len(halves), blocks.shape[1]
    parts, scores = np.zeros((2, 1 << (size // 2), 2)), np.zeros(count)
    for sums in blocks:
        _score_halves(sums, halves, parts, scores)
        for split in range(count):
            if scores[split] > best[split]:
                best[split], bars[count - 1 - split] = scores[split], scores[count - 1 - split]
                for block in range(size):
                    winners[split, block, 0], winners[split, block, 1] = sums[block, 0], sums[block, 1]


@kernel(heavy=True)
def _count_worse(blocks: Any, halves: Integers, bars: Floats, places: Floats) -> None:
    """Add 1 for each trial under a half's bar, and 0.5 for each on it."""
    parts, scores = np.zeros((2, 1 << (blocks.shape[1] // 2), 2)), np.zeros(len(halves))
    for sums in blocks:
        _score_halves(sums, halves, parts, scores)
        for split in range(len(halves)):
            places[split] += 0.5 * (scores[split] < bars[split]) + 0.5 * (scores[split] <= bars[split])


def chance_of_overfitting(trials: int) -> float:
    """The PBO of picking at random. Among an odd number of trials one is the median, and that counts against it."""
    return (trials + 1) // 2 / trials


def luck_bar(chunks: Iterable[np.ndarray], market: Floats) -> float:
    """The t-statistic that the best of these trials would pass once in 20 if none had skill.

    Each trial's sums (block, 2), less their mean and what the `market`'s returns explain, show how alike the trials
    are. Weighting the blocks at random then gives t-statistics without skill that are as alike (White's reality check).
    """
    common = np.column_stack([np.ones(BLOCKS), [part.sum() for part in np.array_split(market, BLOCKS)]])
    free = np.linalg.qr(common, "complete").Q[:, 2:]
    weights = np.random.default_rng(0).standard_normal((_DRAWS, BLOCKS - 2)).astype(np.float32)
    highest = lowest = np.zeros(_DRAWS, np.float32)
    for blocks in chunks:
        own = blocks[:, :, 0] @ free
        lengths = np.linalg.norm(own, axis=1, keepdims=True)
        for part in np.array_split((own / np.maximum(lengths, NEGLIGIBLE)).astype(np.float32), len(own) // 16 + 1):
            scores = part @ weights.T
            highest, lowest = np.maximum(highest, scores.max(axis=0)), np.minimum(lowest, scores.min(axis=0))
    return max(float(np.quantile([highest, -lowest], 1 - _FALSE_PASSES)), CONVINCING_T)


@dataclass(frozen=True)
class OverfittingVerdict:
    """What a sweep says of its winner. `str` gives it in plain words."""

    headline: str
    reason: str
    overfitted: bool | None  # None if there is too little to judge
    trials: int  # that finished
    sharpe: float = math.nan  # the winner's, annual
    luck_sharpe: float = math.nan  # the best to expect of so many trials without skill
    deflated_sharpe: float = math.nan  # the confidence that the winner's true ratio is above that
    pbo: float = math.nan  # the probability of backtest overfitting
    pbo_by_chance: float = math.nan
    edge_t: float = math.nan  # the t-statistic of the winner's edge over holding
    luck_t: float = math.nan  # what it must reach

    @property
    def sentences(self) -> list[str]:
        lines = [f"{self.headline}: {self.reason}"]
        if not math.isnan(self.deflated_sharpe):
            lines.append(
                f"Deflated Sharpe ratio {confidence(self.deflated_sharpe)}: the confidence that its Sharpe of "
                f"{number(self.sharpe)} is truly above {number(self.luck_sharpe)}, the best that luck would give among "
                f"{counted(self.trials, 'trial')} as varied as these. "
                "It compares with cash, so a rising market lifts it."
            )
        if not math.isnan(self.pbo):
            lines.append(
                f"Probability of backtest overfitting {percent(self.pbo, 0)}: how often the best trial in one half of "
                "the history is no better than the median in the other. "
                f"Picking at random gives {percent(self.pbo_by_chance, 0)}."
            )
        return lines

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def judge_winner(result: Result, sharpes: Floats, pbo: float, chunks: Iterable[np.ndarray]) -> OverfittingVerdict:
    """`sharpes` are annual, one for each finished trial and NaN for one that never moved; `chunks` are their sums."""
    track, trials = result.stats.track, len(sharpes)
    winner, scale = moments_of(*track.excess), track.calendar.periods_per_year**0.5
    if winner.size < FEWEST_RETURNS:
        return OverfittingVerdict("Too short to judge", f"only {counted(winner.size + 1, 'candle')}.", None, trials)
    if math.isnan(winner.sharpe):
        return OverfittingVerdict("Cannot be judged", "the winner's returns do not vary.", None, trials)
    defined = sharpes[np.isfinite(sharpes)] / scale
    variance = float(defined.var(ddof=1)) if len(defined) > 1 else 0.0
    edge, chance = result.stats.edge, chance_of_overfitting(trials)
    bar = luck_bar(chunks, edge.market_path)
    headline, overfitted = "Likely overfitted", True
    evidence = " ".join(filter(None, [market_s_part(edge), against_holding(edge, result, bar)]))
    if winner.sharpe <= 0 or result.stats["total_return"] <= 0:
        fault = "has no positive Sharpe" if winner.sharpe <= 0 else "lost money"
        headline, reason = "No edge shown", f"even the winner {fault}; to trust it would be overfitting."
    elif edge.t >= bar:
        headline, overfitted = "Unlikely to be overfitted", False
        reason = f"the winner is better than luck would make it. {evidence}"
        if pbo >= chance:
            reason += " But its lead over the other trials does not last, so the exact parameters mean little."
    else:
        reason = f"the best of {counted(trials, 'trial')} could well be this good without skill. {evidence}"
    against_cash = winner.sharpe * scale, expected_best(trials, variance) * scale
    deflated = deflated_sharpe(*winner, trials, variance)
    return OverfittingVerdict(headline, reason, overfitted, trials, *against_cash, deflated, pbo, chance, edge.t, bar)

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
from tapewalk.reports import Moments, probabilistic_sharpe
from tapewalk.reports.formatting import confidence, counted, number, percent
from tapewalk.reports.metrics.numeric import NEGLIGIBLE
from tapewalk.reports.summary import CONVINCING

BLOCKS = 12  # of time; half of them can be chosen in 924 ways
FEWEST_RETURNS = 4 * BLOCKS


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


@kernel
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


@kernel
def _count_worse(blocks: Any, halves: Integers, bars: Floats, places: Floats) -> None:
    """Add 1 for each trial under a half's bar, and 0.5 for each on it."""
    parts, scores = np.zeros((2, 1 << (blocks.shape[1] // 2), 2)), np.zeros(len(halves))
    for sums in blocks:
        _score_halves(sums, halves, parts, scores)
        for split in range(len(halves)):
            places[split] += 0.5 * (scores[split] < bars[split]) + 0.5 * (scores[split] <= bars[split])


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

    @property
    def sentences(self) -> list[str]:
        lines = [f"{self.headline}: {self.reason}"]
        if not math.isnan(self.deflated_sharpe):
            lines.append(
                f"Deflated Sharpe ratio {confidence(self.deflated_sharpe)}: the confidence that its Sharpe of "
                f"{number(self.sharpe)} is truly above {number(self.luck_sharpe)}, the best that luck would give among "
                f"{counted(self.trials, 'trial')} as varied as these. 95% is the usual bar."
            )
        if not math.isnan(self.pbo):
            lines.append(
                f"Probability of backtest overfitting {percent(self.pbo, 0)}: how often the best trial in one half of "
                "the history is no better than the median in the other. Picking at random gives 50%."
            )
        return lines

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def judge_winner(winner: Moments, sharpes: Floats, pbo: float, periods_per_year: float) -> OverfittingVerdict:
    """`sharpes` are per candle, one for each finished trial; NaN for one that never moved."""
    trials, defined, scale = len(sharpes), sharpes[np.isfinite(sharpes)], math.sqrt(periods_per_year)
    if winner.size < FEWEST_RETURNS:
        return OverfittingVerdict("Too short to judge", f"only {counted(winner.size + 1, 'candle')}.", None, trials)
    if math.isnan(winner.sharpe):
        return OverfittingVerdict("Cannot be judged", "the winner's returns do not vary.", None, trials)
    variance = float(defined.var(ddof=1)) if len(defined) > 1 else 0.0
    deflated = deflated_sharpe(*winner, trials, variance)
    # Luck alone spreads ratios by a variance of 1 / count at most. A wider spread is real (costs that sink most of a
    # grid, say), and the deflated ratio then counts it against a winner that is far beyond any luck.
    beyond_any_luck = deflated_sharpe(*winner, trials, 1 / (winner.size - 1)) >= CONVINCING
    headline, overfitted = "Likely overfitted", True
    if winner.sharpe <= 0:
        headline, reason = "No edge shown", "even the winner has no positive Sharpe; to trust it would be overfitting."
    elif beyond_any_luck or (deflated >= CONVINCING and not pbo >= 0.5):
        headline, overfitted = "Unlikely to be overfitted", False
        reason = "the winner is better than luck would make it."
        if not deflated >= CONVINCING:
            reason += " The deflated ratio is low because the trials differ by more than luck can explain."
        if pbo >= 0.5:
            reason += " But its lead over the other trials does not last, so the exact parameters mean little."
    elif deflated >= CONVINCING:
        reason = "the winner's lead over the other trials does not last from one half of the history to the other."
    else:
        reason = f"the best of {counted(trials, 'trial')} could well be this good by luck."
    luck = expected_best(trials, variance) * scale
    return OverfittingVerdict(headline, reason, overfitted, trials, winner.sharpe * scale, luck, deflated, pbo)

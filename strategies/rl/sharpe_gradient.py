"""One network for all assets, trained by ascending the Sharpe ratio of their portfolio. It needs no TensorFlow.

A signal is a weighted sum of an asset's inputs and of a few ReLU units. A penalty pulls the weights
towards those of the trend rule. What is ascended is the t-statistic of the training returns, which grows with
their number: so the more candles bear a pattern out, the further it moves the policy.
"""

from typing import Any

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel
from tapewalk.strategies.rl.network import Network, Singles, xavier
from tapewalk.strategies.rl.panel_rewards import WeightPayoffs, portfolio_returns
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.training import Checkpoint, Learner

_ROUND_UPDATES = 50
_LEAST_SIGNAL = 0.3  # root mean square; the Sharpe ratio alone would let positions fade to nothing


# Loops along the rows, in place of matrix products: those round differently for different numbers of rows, and are
# fifty times as slow when their threads have to wait for a core.
@kernel(heavy=True)
def _forward(hidden: Singles, output: Singles, inputs: Singles, active: Singles, raw: Singles) -> None:
    units, count = len(hidden), len(inputs)
    raw[:] = output[-1]
    for unit in range(units):
        own = active[unit]
        own[:] = hidden[unit, -1]
        for column in range(count):
            _add(own, hidden[unit, column], inputs[column])
        for row in range(len(own)):
            own[row] = max(own[row], np.float32(0))
        _add(raw, output[unit], own)
    for column in range(count):
        _add(raw, output[units + column], inputs[column])


@routine(inline=True)
def _add(total: Singles, weight: float, values: Singles) -> None:
    for row in range(len(total)):
        total[row] += weight * values[row]


@kernel(heavy=True, reorder_sums=True)
def _products(left: Singles, right: Singles, out: Singles) -> None:
    """`out = left @ right.T`."""
    for first in range(len(left)):
        for second in range(len(right)):
            total = np.float32(0)
            for row in range(left.shape[1]):
                total += left[first, row] * right[second, row]
            out[first, second] = total


def _weight_slopes(slopes: Singles, inputs: Singles) -> Singles:
    """A layer's slopes in its weights and biases, from those in its sums."""
    out = np.empty((len(slopes), len(inputs)), inputs.dtype)
    _products(slopes, inputs, out)
    return np.column_stack([out, slopes.sum(axis=1)])


def _activate(hidden: Singles, output: Singles, inputs: Singles) -> tuple[Singles, Singles]:
    """One member's units and signal, for inputs by indicator and row."""
    active, raw = np.empty((len(hidden), inputs.shape[1]), inputs.dtype), np.empty(inputs.shape[1], inputs.dtype)
    _forward(hidden, output[0], inputs, active, raw)
    return active, raw


def signals(network: Network, inputs: Singles, lowest: Floats) -> Floats:
    """The members' mean signal for inputs by step, asset and indicator. `lowest` is each asset's lowest signal."""
    columns = np.ascontiguousarray(inputs.reshape(-1, inputs.shape[-1]).T)
    raws = (_activate(*layers, columns)[1].reshape(inputs.shape[:-1]) for layers in zip(*network, strict=True))
    return np.asarray(sum(np.clip(raw, lowest, 1) for raw in raws) / len(network.hidden))


def score_and_gradient(
    hidden: Any, output: Any, inputs: Any, sizes: Any, lowest: Any, pay: Any
) -> tuple[float, Any, Any]:
    """One member's Sharpe ratio a step, less the penalty on faint signals; and the slopes of that.

    The tables are by episode, step and asset, and `inputs` has one such for each indicator. `pay` is stacked.
    """
    columns = inputs.reshape(len(inputs), -1)
    active, raw = _activate(hidden, output, columns)
    raw = raw.reshape(sizes.shape)
    signal = np.minimum(np.maximum(raw, lowest), 1)
    returns, own, carried = portfolio_returns(signal * sizes, pay)
    mean, deviation = float(returns.mean()), float(returns.std())
    if deviation < 1e-12:
        return 0.0, np.zeros_like(hidden), np.zeros_like(output)

    by_return = ((1 - mean * (returns - mean) / deviation**2) / (deviation * returns.size))[..., None]
    slope = np.zeros_like(signal)
    slope[:, 1:] = by_return * own
    slope[:, :-1] += by_return * carried
    slope *= sizes

    held = signal * (sizes > 0)
    squares = float(np.square(held).sum())
    shortfall = min(np.log(squares / np.count_nonzero(sizes) / _LEAST_SIGNAL**2) / 2, 0.0) if squares else 0.0
    if shortfall:
        slope -= float(shortfall / squares) * held
    by_raw = (slope * (raw == signal)).reshape(1, -1)
    by_hidden = output[0, : len(hidden), None] * _weight_slopes((active > 0) * by_raw, columns)
    by_output = np.hstack([_weight_slopes(by_raw, active)[:, :-1], _weight_slopes(by_raw, columns)])
    return mean / deviation - shortfall**2 / 2, by_hidden, by_output


class SharpeTrainer(Learner):
    """Learns from tables with a row for each decision. `trend` marks the inputs whose mean is the trend rule."""

    def __init__(
        self, inputs: Singles, sizes: Floats, lowest: Floats, pay: WeightPayoffs, trend: list[bool], settings: Training
    ) -> None:
        self.settings, self.round_updates = settings, _ROUND_UPDATES
        self.inputs = np.ascontiguousarray(np.moveaxis(inputs, -1, 0))
        self.sizes, self.lowest = sizes.astype(np.float32), lowest.astype(np.float32)
        # The part of each asset's mean return that may not be counted on is charged like funding.
        drift = (1 - settings.drift) * (sizes * pay.move).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1e-30)
        pay = pay._replace(long=pay.long + drift, short=pay.short - drift)
        self.pay = np.stack(pay, axis=1).astype(np.float32)

        rule = settings.prior * np.array(trend) / max(sum(trend), 1)
        bias = 0.0 if rule.any() or lowest.any() else 0.5  # or a policy that cannot go short might never trade
        self.prior = np.concatenate([np.zeros(settings.hidden), rule, [bias]]).astype(np.float32)[None]

    def start(self) -> Checkpoint:
        settings, random = self.settings, np.random.default_rng(self.settings.seed)
        hidden, output = xavier(len(self.inputs), settings.hidden, settings.members, random)
        output = self.prior + np.pad(output[:, :1], [(0, 0), (0, 0), (0, len(self.inputs))])
        return Checkpoint.untrained(Network(hidden, output))

    def advance(self, reached: Checkpoint) -> Checkpoint:
        """One round of updates for every member."""
        settings, done, steps = self.settings, len(reached.log), len(self.sizes)
        hidden, output = reached.hidden.copy(), reached.output.copy()
        log = np.zeros((min(self.round_updates, settings.updates - done), 2), np.float32)
        random, pull = np.random.default_rng([done, 1, settings.seed]), settings.shrinkage / steps**0.5
        offsets = np.arange(settings.episode_length + 1)
        for turn in range(len(log)):
            for member in range(settings.members):
                # Episodes run on from the last step to the first, so that the latest steps count as much as any.
                rows = (random.integers(steps, size=(settings.batch, 1)) + offsets) % steps
                batch = self.inputs.take(rows, axis=1), self.sizes[rows], self.lowest, self.pay[rows]
                layers = hidden[:, member], output[:, member]
                score, *slopes = score_and_gradient(layers[0][0], layers[1][0], *batch)
                distances = layers[0][0], layers[1][0] - self.prior
                penalty = pull / 2 * sum(np.square(distance).sum() for distance in distances)
                log[turn] += np.array([penalty - score, score]) / settings.members
                for layer, slope, distance in zip(layers, slopes, distances, strict=True):
                    self._ascend(layer, slope - pull * distance, done + turn + 1)
        self.check_sound(hidden[0], output[0], log, done + len(log))
        return Checkpoint(hidden, output, np.concatenate([reached.log, log]), hidden[0], output[0], reached.scores)

    def _ascend(self, layer: Singles, slope: Any, turn: int) -> None:
        """Adam, at a rate that falls to nothing by the last update. `layer` is the weights and the two moments."""
        weights, mean, square = layer
        mean += 0.1 * (slope - mean)
        square += 0.1 * (slope * slope - square)  # a short memory, as faint first signals have huge slopes
        rate = self.settings.rate * (1 - (turn - 1) / self.settings.updates)
        weights += rate * (1 - 0.9**turn) ** -0.5 * mean / (np.sqrt(square) + 1e-8)
        weights[abs(weights) < 1e-9] = 0  # their products would be subnormal numbers, which are slow

"""The policy's network, and what it decides once trained. Nothing here needs TensorFlow."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tapewalk.jit.kernels import kernel

Singles = npt.NDArray[np.float32]
Levels = npt.NDArray[np.int64]

SELL, HOLD, BUY = range(3)


class Network(NamedTuple):
    """The weights of one or more members, whose probabilities are averaged. Each last column holds the biases.

    A portfolio's network sees no holding, and its one output, the signal, reads the units and then the indicators.
    """

    hidden: Singles  # member, unit, input: the indicators, then one input for each holding
    output: Singles  # member, action, unit


def xavier(inputs: int, units: int, members: int, random: np.random.Generator) -> Network:
    """An untrained network: Xavier's uniform weights, and zero biases."""

    def layer(fan_in: int, fan_out: int) -> Singles:
        weights = random.uniform(-1, 1, (members, fan_out, fan_in + 1)) * np.sqrt(6 / (fan_in + fan_out))
        weights[..., -1] = 0
        return np.asarray(weights, np.float32)

    return Network(layer(inputs, units), layer(units, 3))


def choices(network: Network, inputs: Singles) -> Levels:
    """For each row of inputs and each level held, the level after the most likely action."""
    levels = network.hidden.shape[2] - inputs.shape[1] - 1
    chosen = np.empty((len(inputs), levels), np.int64)
    by_input = np.ascontiguousarray(network.hidden.transpose(0, 2, 1), np.float64)
    _choose(by_input, network.output.astype(np.float64), np.ascontiguousarray(inputs), chosen)
    return chosen


# A loop, because a matrix product rounds differently for different numbers of rows, and a candle's choice must not
# depend on how many candles follow it.
@kernel(heavy=True)
def _choose(hidden: npt.NDArray[np.float64], output: npt.NDArray[np.float64], inputs: Singles, chosen: Levels) -> None:
    members, units = hidden.shape[0], hidden.shape[2]
    count, levels = inputs.shape[1], chosen.shape[1]
    shared, votes = np.empty(units), np.empty((levels, 3))
    for row in range(len(inputs)):
        for member in range(members):
            for unit in range(units):
                shared[unit] = hidden[member, count + levels, unit]
            for column in range(count):
                for unit in range(units):
                    shared[unit] += hidden[member, column, unit] * inputs[row, column]
            for level in range(levels):
                sell, hold, buy = output[member, SELL, units], output[member, HOLD, units], output[member, BUY, units]
                for unit in range(units):
                    active = max(shared[unit] + hidden[member, count + level, unit], 0.0)
                    sell += output[member, SELL, unit] * active
                    hold += output[member, HOLD, unit] * active
                    buy += output[member, BUY, unit] * active
                top = max(sell, hold, buy)
                sell, hold, buy = np.exp(sell - top), np.exp(hold - top), np.exp(buy - top)
                total = sell + hold + buy
                for action, odds in enumerate((sell, hold, buy)):
                    votes[level, action] = odds / total + (votes[level, action] if member else 0.0)
        for level in range(levels):
            sell, hold, buy = votes[level, SELL], votes[level, HOLD], votes[level, BUY]
            change = 0 if hold >= max(sell, buy) else 1 if buy > sell else -1
            chosen[row, level] = min(max(level + change, 0), levels - 1)


@kernel
def follow(chosen: Levels, level: int) -> Levels:
    """The level after each row's decision, for a trader who starts at `level` and follows `chosen`."""
    path = np.empty(len(chosen), np.int64)
    for row in range(len(chosen)):
        level = chosen[row, level]
        path[row] = level
    return path

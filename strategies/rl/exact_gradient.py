"""The exact policy gradient.

The trader does not move the price and has few possible holdings, so no action is sampled. Going backward through an
episode, the network is asked at every holding, each action's value follows from the next candle's, costs included, and
the probability-weighted values are ascended. Every holding counts alike, so the rarely visited ones are trained too.
"""

from typing import Any

import numpy as np

from tapewalk.strategies.rl.rewards import Ladder
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.tensorflow_ops import Data, Draws, Layers, Tensor, Weights, log_softmax, loop, observe, tf


def action_values(arriving: Tensor, buy: Tensor, sell: Tensor) -> list[Tensor]:
    """The values of selling, holding and buying by level and episode, from the value of arriving at each level."""
    down = tf.concat([arriving[:1], arriving[:-1] - sell], 0)
    up = tf.concat([arriving[1:] - buy, arriving[-1:]], 0)
    return [down, arriving, up]


def gradient(
    weights: Weights, data: Data, draws: Draws, *, settings: Training, ladder: Ladder
) -> tuple[Weights, Tensor, Tensor]:
    length, batch, levels = settings.episode_length, settings.batch, len(ladder.units)
    layers = Layers(weights, settings.dropout > 0)
    held = tf.constant(np.repeat(np.arange(levels), batch), tf.int32)
    starts = tf.tile(draws.starts, [levels])
    units = tf.constant(ladder.units[:, None], tf.float32)
    rows = draws.starts[None] + tf.range(length)[:, None]
    move, buy, sell, risk = (tf.gather(values, rows) for values in data[1:])

    def learn(turn: Tensor, value: Tensor, total: Tensor, bias_slope: Tensor, *sums: Tensor) -> tuple[Any, ...]:
        now = length - 1 - turn
        inputs = observe(data, starts + now, held, levels)
        active = layers.activate(inputs, draws.noise[now])
        logs = log_softmax(*tf.unstack(tf.reshape(layers.logits(active), [3, levels, batch])))
        odds = [tf.exp(log) for log in logs]

        arriving = units * move[now] - units * units * risk[now] + settings.discount * value
        values = action_values(arriving, buy[now], sell[now])
        value = sum(p * worth for p, worth in zip(odds, values, strict=True))
        entropy = -sum(p * log for p, log in zip(odds, logs, strict=True))
        slopes = [
            p * (value - worth + settings.entropy * (log + entropy)) / (length * levels * batch)
            for p, worth, log in zip(odds, values, logs, strict=True)
        ]
        slope = tf.reshape(tf.stack(slopes), [3, levels * batch])
        total += value + settings.entropy * entropy
        return value, total, bias_slope + slope, *layers.add((sums[0], sums[1]), inputs, active, slope)

    nothing = tf.zeros([levels, batch])
    value, total, bias_slope, *sums = loop(
        length, learn, nothing, nothing, tf.zeros([3, levels * batch]), *layers.no_sums()
    )
    slopes = layers.gradient((sums[0], sums[1]), tf.reduce_sum(bias_slope, 1))
    return slopes, -tf.reduce_mean(total) / length, tf.reduce_mean(value)

"""The paper's learner: play episodes by sampling, then minimise -mean(log(probability of the action) x reward)."""

from typing import Any

import numpy as np

from tapewalk.strategies.rl.rewards import Ladder
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.tensorflow_ops import Data, Draws, Layers, Tensor, Weights, log_softmax, loop, observe, tf


def sample(logits: Tensor, word: Tensor) -> Tensor:
    """An action for each column, drawn with 24 of its random bits."""
    top = tf.maximum(logits[0], tf.maximum(logits[1], logits[2]))
    sell, hold, buy = (tf.exp(logits[action] - top) for action in range(3))
    point = tf.cast(word & 0xFFFFFF, tf.float32) * 2.0**-24 * (sell + hold + buy)
    return tf.cast(point >= sell, tf.int32) + tf.cast(point >= sell + hold, tf.int32)


def play(layers: Layers, data: Data, draws: Draws, levels: int) -> tuple[Tensor, ...]:
    """By candle and episode: the level held before deciding, the action, the hidden units and the logits."""
    length, _, batch = draws.noise.shape

    def decide(now: Tensor, held: Tensor, moves: Any, actives: Any, scores: Any) -> tuple[Any, ...]:
        noise = draws.noise[now]
        active = layers.activate(observe(data, draws.starts + now, held, levels), noise[1:])
        logits = layers.logits(active)
        action = sample(logits, noise[0])
        after = tf.clip_by_value(held + action - 1, 0, levels - 1)
        return after, moves.write(now, 4 * held + action), actives.write(now, active), scores.write(now, logits)

    shapes = [(tf.int32, [batch]), (tf.float32, [layers.hidden.shape[0], batch]), (tf.float32, [3, batch])]
    logs = [tf.TensorArray(kind, length, element_shape=shape) for kind, shape in shapes]
    moves, actives, logits = (log.stack() for log in loop(length, decide, draws.held, *logs)[1:])
    return tf.bitwise.right_shift(moves, 2), moves & 3, actives, logits


def earn(data: Data, starts: Tensor, held: Tensor, actions: Tensor, ladder: Ladder, charged: bool) -> Tensor:
    """The return of each step, by candle and episode."""
    rows = starts[None] + tf.range(held.shape[0])[:, None]
    after = tf.clip_by_value(held + actions - 1, 0, len(ladder.units) - 1)
    earned = (ladder.lowest + ladder.step * tf.cast(after, tf.float32)) * tf.gather(data.move, rows)
    if not charged:
        return earned
    bought, sold = tf.cast(after > held, tf.float32), tf.cast(after < held, tf.float32)
    return earned - bought * tf.gather(data.buy, rows) - sold * tf.gather(data.sell, rows)


def gradient(
    weights: Weights, data: Data, draws: Draws, *, settings: Training, ladder: Ladder, charged: bool
) -> tuple[Weights, Tensor, Tensor]:
    length, levels = settings.episode_length, len(ladder.units)
    layers = Layers(weights, settings.dropout > 0)
    held, actions, actives, logits = play(layers, data, draws, levels)
    earned = earn(data, draws.starts, held, actions, ladder, charged)

    # The discounted sum of returns from each step to the episode's end, as its share of the mean.
    ahead = np.arange(length)[None] - np.arange(length)[:, None]
    discounts = np.triu(settings.discount ** abs(ahead)) / (length * settings.batch)
    reward = tf.constant(discounts, tf.float32) @ earned

    logs = log_softmax(logits[:, 0], logits[:, 1], logits[:, 2])
    taken = [tf.cast(actions == action, tf.float32) for action in range(3)]
    loss = -tf.reduce_sum(reward * sum(log * chosen for log, chosen in zip(logs, taken, strict=True)))
    slopes = tf.stack([reward * (tf.exp(log) - chosen) for log, chosen in zip(logs, taken, strict=True)], 1)

    def learn(now: Tensor, *sums: Tensor) -> tuple[Tensor, Tensor]:
        inputs = observe(data, draws.starts + now, held[now], levels)
        return layers.add((sums[0], sums[1]), inputs, actives[now], slopes[now])

    sums = loop(length, learn, *layers.no_sums())
    return layers.gradient(sums, tf.reduce_sum(slopes, [0, 2])), loss, tf.reduce_sum(earned) / settings.batch

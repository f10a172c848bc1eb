"""The TensorFlow pieces that both learners share: the network, its gradient, and Adam.

Both walk through their episodes one candle at a time, with a column per episode, so that every operand stays in the
processor's cache. That is why the gradient is written out: a tape would keep and revisit whole episodes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tapewalk.strategies.rl.tensorflow_setup import tensorflow

tf = tensorflow()
Tensor = Any


class Weights(NamedTuple):
    """One member of a `Network`, or a gradient or moment of the same shape."""

    hidden: Tensor
    output: Tensor


class Data(NamedTuple):
    """A row per decision."""

    inputs: Tensor
    move: Tensor
    buy: Tensor
    sell: Tensor
    risk: Tensor  # the penalty on each squared unit held


class Draws(NamedTuple):
    """The random part of a batch of episodes."""

    starts: Tensor  # episode
    held: Tensor  # episode
    noise: Tensor  # candle, word, column: 32 random bits each


# The gradient of the loss, the loss, and the mean sum of an episode's rewards.
Gradient = Callable[[Weights, Data, Draws], tuple[Weights, Tensor, Tensor]]


def loop(count: Tensor, body: Callable[..., tuple[Any, ...]], *state: Any) -> Any:
    """`for turn in range(count): state = body(turn, *state)`, in the graph."""
    return tf.while_loop(
        lambda turn, *_: turn < count, lambda turn, *state: (turn + 1, *body(turn, *state)), (0, *state)
    )[1:]


def observe(data: Data, rows: Tensor, held: Tensor, levels: int) -> Tensor:
    """The network's inputs, a row for each of `rows`: the indicators, the holding one-hot, and a 1 for the bias."""
    # Gathers alone compile to block copies; any arithmetic fused with them would go a number at a time.
    holdings = np.column_stack([np.eye(levels), np.ones(levels)]).astype(np.float32)
    return tf.concat([tf.gather(data.inputs, rows), tf.gather(holdings, held)], 1)


class Layers:
    """The network under one set of weights. Dropout takes a half of the units, so one random bit decides for each."""

    def __init__(self, weights: Weights, dropout: bool) -> None:
        self.dropout = dropout
        self.gain = 2.0 if dropout else 1.0
        self.hidden = weights.hidden
        self.output, self.bias = self.gain * weights.output[:, :-1], weights.output[:, -1:]
        self.backward = tf.transpose(self.output)

    def activate(self, inputs: Tensor, words: Tensor) -> Tensor:
        active = tf.nn.relu(tf.matmul(self.hidden, inputs, transpose_b=True))
        if not self.dropout:
            return active
        unit = np.arange(active.shape[0])
        bits = (1 << unit % 32).astype(np.uint32).view(np.int32)
        source = words[:1] if len(unit) <= 32 else tf.gather(words, unit // 32)
        return tf.where(tf.bitwise.bitwise_and(source, bits[:, None]) != 0, active, 0.0)

    def logits(self, active: Tensor) -> Tensor:
        return self.output @ active + self.bias

    def no_sums(self) -> tuple[Tensor, Tensor]:
        return tf.zeros_like(self.hidden), tf.zeros_like(self.backward)

    def add(self, sums: tuple[Tensor, Tensor], inputs: Tensor, active: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
        """Add one candle to the sums, given the loss's slope in each logit."""
        inner = tf.where(active > 0, self.backward @ slope, 0.0)
        return sums[0] + inner @ inputs, sums[1] + tf.matmul(active, slope, transpose_b=True)

    def gradient(self, sums: tuple[Tensor, Tensor], bias_slope: Tensor) -> Weights:
        return Weights(sums[0], tf.concat([self.gain * tf.transpose(sums[1]), bias_slope[:, None]], 1))


def log_softmax(sell: Tensor, hold: Tensor, buy: Tensor) -> list[Tensor]:
    """Action by action, which XLA fuses better than a reduction over three."""
    top = tf.maximum(sell, tf.maximum(hold, buy))
    total = top + tf.math.log(tf.exp(sell - top) + tf.exp(hold - top) + tf.exp(buy - top))
    return [sell - total, hold - total, buy - total]


def adam(weight: Tensor, mean: Tensor, square: Tensor, slope: Tensor, turn: Tensor, rate: float) -> tuple[Tensor, ...]:
    """The weight and both moments after update number `turn`, counted from 1, with Kingma and Ba's constants."""
    mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope * slope
    size = rate * tf.sqrt(1 - 0.999**turn) / (1 - 0.9**turn)
    return weight - size * mean / (tf.sqrt(square) + 1e-8), mean, square


def updater(gradient: Gradient, rate: float, decay: float) -> Callable[..., Any]:
    """One compiled function that makes `count` updates, the first of them after `done` earlier ones.

    Its state is the weights and Adam's two moments. It also returns each update's loss and reward.
    """

    def update(state: tuple[Weights, ...], data: Data, draws: Draws, done: Tensor, count: Tensor) -> Any:
        def body(turn: Tensor, state: tuple[Weights, ...], log: Tensor) -> tuple[Any, ...]:
            slopes, loss, reward = gradient(state[0], data, Draws(*(values[turn] for values in draws)))
            number = tf.cast(done + turn + 1, tf.float32)
            layers = [
                adam(weight * (1 - rate * decay), mean, square, slope, number, rate)
                for weight, mean, square, slope in zip(*state, slopes, strict=True)
            ]
            return tuple(map(Weights, *layers)), log.write(turn, tf.stack([loss, reward]))

        state, log = loop(count, body, state, tf.TensorArray(tf.float32, draws.starts.shape[0], element_shape=[2]))
        return state, log.stack()

    compiled = tf.function(update, jit_compile=True, autograph=False)
    # A direct call would log a warning about retracing when several short runs differ in their settings.
    return lambda *arguments: compiled.get_concrete_function(*arguments)(*arguments)

"""A training run, as a series of rounds that can stop and go on.

A round's random numbers come from the seed and the round's number alone, so a resumed run ends on the same weights.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.errors import PolicyError
from tapewalk.strategies.rl.network import Network, Singles, choices, follow, xavier
from tapewalk.strategies.rl.rewards import Ladder, Marks, Payoffs, episode_starts, rewards
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.tensorflow_setup import tensorflow

_STEPS_A_ROUND = 400_000
_RUNAWAY = 1e3  # healthy weights stay below 20 or so
_CURVE_WINDOW = 100_000
_CURVE_POINTS = 500


class Checkpoint(NamedTuple):
    """All that a run needs to go on."""

    hidden: Singles  # the weights and Adam's two moments, then as in `Network`
    output: Singles
    log: Singles  # the loss and the reward of each update so far
    best_hidden: Singles  # the weights to trade: the latest, or the best in validation
    best_output: Singles
    scores: Singles  # the validation Sharpe ratio, a candle, after each round

    @property
    def network(self) -> Network:
        return Network(self.best_hidden, self.best_output)

    @classmethod
    def untrained(cls, network: Network) -> "Checkpoint":
        hidden, output = (np.stack([layer, np.zeros_like(layer), np.zeros_like(layer)]) for layer in network)
        return cls(hidden, output, np.empty((0, 2), np.float32), *network, np.empty(0, np.float32))


class Learner(abc.ABC):
    """What the methods of training have in common."""

    settings: Training
    round_updates: int

    @abc.abstractmethod
    def start(self) -> Checkpoint: ...

    @abc.abstractmethod
    def advance(self, reached: Checkpoint) -> Checkpoint: ...

    def check_sound(self, hidden: Singles, output: Singles, log: Singles, updates: int) -> None:
        if not (np.isfinite(log).all() and abs(hidden).max() < _RUNAWAY and abs(output).max() < _RUNAWAY):
            raise PolicyError(
                f"training diverged within {updates * self.settings.batch:,} episodes: lower train.rate from "
                f"{self.settings.rate:g}, and look for absurd prices in the candles"
            )

    def curves(self, reached: Checkpoint) -> dict[str, pd.Series]:
        """Running means over 100,000 episodes, or over a tenth of a shorter run, and the validation scores."""
        batch, updates = self.settings.batch, len(reached.log)
        episodes = pd.Index(np.arange(1, updates + 1) * batch, name="episodes")
        window = max(1, min(_CURVE_WINDOW // batch, updates // 10))
        means = pd.DataFrame(reached.log, episodes, ["loss", "reward"], float).rolling(window).mean().dropna()
        shown = means.iloc[np.unique(np.linspace(0, len(means) - 1, _CURVE_POINTS).astype(int))]
        curves = {str(name): values for name, values in shown.items()}
        if len(reached.scores):
            ends = np.minimum(np.arange(1, len(reached.scores) + 1) * self.round_updates, updates)
            curves["validation Sharpe, a candle"] = pd.Series(reached.scores, episodes[ends - 1], float)
        return curves


@functools.lru_cache(maxsize=8)
def _updater(settings: Training, ladder: Ladder, charged: bool) -> Callable[..., Any]:
    from tapewalk.strategies.rl import exact_gradient, reinforce, tensorflow_ops

    if settings.method == "paper":
        gradient = functools.partial(reinforce.gradient, settings=settings, ladder=ladder, charged=charged)
    else:
        gradient = functools.partial(exact_gradient.gradient, settings=settings, ladder=ladder)
    return tensorflow_ops.updater(gradient, settings.rate, settings.weight_decay)


def fewest_decisions(settings: Training) -> int:
    """Enough for two episodes end to end, beside the validation slice."""
    return int(np.ceil(2 * settings.episode_length / (1 - settings.validation)))


class Trainer(Learner):
    """Learns from `views` and `pay`, a row per decision. No episode contains a row that `holes` marks.

    The first view is the network's inputs. With `settings.mirror`, the second is those of the market upside down.
    """

    def __init__(
        self, views: Sequence[Singles], pay: Payoffs, holes: Marks, ladder: Ladder, settings: Training
    ) -> None:
        self.settings, self.ladder, self.views, inputs = settings, ladder, views, views[0]
        self.rows = len(inputs) - int(len(inputs) * settings.validation)
        self.inputs, self.pay = inputs, Payoffs(*(np.where(holes, 0, values) for values in pay))
        starts = episode_starts(holes[: self.rows], settings.episode_length)
        self.starts = np.concatenate([starts + view * self.rows for view in range(len(views))])
        self.round_updates = max(1, min(64, _STEPS_A_ROUND // (settings.batch * settings.episode_length)))
        self.charged = bool(pay.buy.any() or pay.sell.any())
        # The exact method counts money in deviations of the widest holding's return, so its settings suit any market.
        widest = float(abs(ladder.units).max())
        self.unit = (float(self.pay.move[: self.rows].std()) or 1.0) * widest if settings.method == "exact" else 1.0

    def start(self) -> Checkpoint:
        settings, width = self.settings, self.inputs.shape[1] + len(self.ladder.units)
        random = np.random.default_rng(settings.seed)
        return Checkpoint.untrained(xavier(width, settings.hidden, settings.members, random))

    def advance(self, reached: Checkpoint) -> Checkpoint:
        """One round of updates for every member."""
        done = len(reached.log)
        count = min(self.round_updates, self.settings.updates - done)
        members = [self._train_member(reached, member, count) for member in range(self.settings.members)]
        hidden, output, logs = (np.stack(part, axis=1) for part in zip(*members, strict=True))
        self.check_sound(hidden[0], output[0], logs, done + count)
        log = np.concatenate([reached.log, logs.mean(axis=1) * np.float32(self.unit)])
        best, scores = Network(hidden[0], output[0]), reached.scores
        if self.rows < len(self.inputs):
            scores = np.append(scores, np.float32(self._validate(best)))
            best = best if scores[-1] >= scores.max() else reached.network
        return Checkpoint(hidden, output, log, *best, scores)

    def draw(self, member: int, done: int) -> tuple[Any, Any, Any]:
        """Where a round's episodes start, what they hold then, and the bits for actions and dropout."""
        settings, levels = self.settings, len(self.ladder.units)
        random = np.random.default_rng([member, done, 1, settings.seed])
        size = (self.round_updates, settings.batch)
        starts = random.choice(self.starts, size).astype(np.int32)
        words = -(-settings.hidden // 32) if settings.dropout else 0
        words, columns = (words + 1, settings.batch) if settings.method == "paper" else (words, levels * settings.batch)
        shape = (self.round_updates, settings.episode_length, words, columns)
        count = int(np.prod(shape))
        noise = random.bit_generator.random_raw(count // 2 + 1).view(np.int32)[:count].reshape(shape)
        return starts, random.integers(0, levels, size, np.int32), noise

    @functools.cached_property
    def data(self) -> Any:
        from tapewalk.strategies.rl.tensorflow_ops import Data, tf

        move, buy, sell = (values / self.unit for values in self.pay.rows(0, self.rows))
        drift = move.mean()
        swing = move - drift
        if self.settings.mirror:
            swing, buy, sell = np.append(swing, -swing), np.append(buy, sell), np.append(sell, buy)
        move, risk = swing + self.settings.drift * drift, self.settings.risk_aversion / 2 * swing**2
        inputs = np.concatenate([view[: self.rows] for view in self.views])
        return Data(*(tf.constant(values, tf.float32) for values in (inputs, move, buy, sell, risk)))

    @functools.cached_property
    def _update(self) -> Callable[..., Any]:
        # Runs that differ only in these share one compiled function.
        shared = dataclasses.replace(self.settings, seed=0, episodes=1, members=1, validation=0)
        return _updater(shared, self.ladder, self.charged)

    def _train_member(self, reached: Checkpoint, member: int, count: int) -> tuple[Singles, Singles, Singles]:
        from tapewalk.strategies.rl.tensorflow_ops import Draws, Weights

        done = len(reached.log)
        state = tuple(map(Weights, reached.hidden[:, member], reached.output[:, member]))
        with tensorflow().device("CPU"):
            draws = Draws(*self.draw(member, done))
            state, log = self._update(state, self.data, draws, np.array(done, np.int32), np.array(count, np.int32))
        hidden, output = (np.stack([tensor.numpy() for tensor in layer]) for layer in zip(*state, strict=True))
        return hidden, output, log.numpy()[:count]

    def _validate(self, network: Network) -> float:
        path = follow(choices(network, self.inputs[self.rows :]), self.ladder.middle)
        earned = rewards(self.pay.rows(self.rows), self.ladder.units, self.ladder.middle, path)
        return float(earned.mean() / earned.std()) if earned.std() else 0.0

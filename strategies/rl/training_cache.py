"""From candles to a trained policy: reuse one from the cache, or train with a progress bar and checkpoints."""

import contextlib
import hashlib
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.files import cache_folder, sources_digest, write_whole
from tapewalk.common.progress import Progress
from tapewalk.data import interval_of
from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl import features, storage
from tapewalk.strategies.rl.features import Indicator
from tapewalk.strategies.rl.rewards import Ladder, RewardCosts, find_holes, payoffs
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.storage import Trained
from tapewalk.strategies.rl.tensorflow_setup import tensorflow
from tapewalk.strategies.rl.training import Checkpoint, Trainer, fewest_decisions

CHECKPOINT_SECONDS = 2.0


def learn(
    candles: pd.DataFrame,
    indicators: Sequence[Indicator],
    ladder: Ladder,
    costs: RewardCosts,
    settings: Training,
    reuse: bool,
) -> Trained:
    if settings.mirror and (own := next((each.name for each in indicators if each.code is not None), None)):
        raise SettingError(f"train.mirror cannot tell what your indicator {own} would be in a market upside down")
    table = features.measure(indicators, candles)
    first = features.warm_up(indicators, table)
    if len(candles) - first - 1 < (needed := fewest_decisions(settings)):
        raise PolicyError(
            f"too few candles to train on: of {len(candles):,}, the indicators take {first:,} to warm up, and "
            f"{needed + 1:,} more are needed. Start trading later, or shorten train.episode_length or the indicators"
        )
    described = {"settings": asdict(settings), "costs": asdict(costs)}
    path = cache_folder() / "policies" / f"{_key(candles, table, indicators, ladder, described)}.npz"
    if reuse:
        with contextlib.suppress(PolicyError):  # absent or damaged
            trained = storage.read_policy(path)
            _say(f"Reusing the policy trained on the same candles and settings ({_title(settings)})")
            return trained

    scales = features.scaling(indicators, table[first:])
    tables = [table, features.measure(indicators, features.upside_down(candles))] if settings.mirror else [table]
    views = [features.as_inputs(each, scales)[first:-1] for each in tables]
    pay = payoffs(candles, costs, ladder.step).rows(first)
    trainer = Trainer(views, pay, find_holes(candles.index)[first:], ladder, settings)
    checkpoint = path.with_suffix(".checkpoint")
    reached = _train(trainer, checkpoint, reuse)
    trained = Trained(
        reached.network,
        tuple(indicator.name for indicator in indicators),
        {indicator.name: indicator.code for indicator in indicators if indicator.code is not None},
        scales,
        ladder,
        interval_of(candles.index),
        candles.index[0].tz_convert("UTC"),
        candles.index[-1].tz_convert("UTC"),
        described,
        trainer.curves(reached),
    )
    with contextlib.suppress(OSError):  # without a writable cache, every run trains for itself
        write_whole(path, trained.to_bytes())
        checkpoint.unlink(missing_ok=True)
    return trained


def _key(candles: pd.DataFrame, table: Floats, indicators: Sequence[Indicator], *settings: object) -> str:
    """A hash of all that the weights depend on. Indicators count by their values too, so a changed global shows."""
    digest = hashlib.sha256(repr([[(each.name, each.code) for each in indicators], *settings]).encode())
    digest.update(pd.DatetimeIndex(candles.index).as_unit("us").to_numpy("datetime64[us]").tobytes())
    digest.update(candles[["open", "high", "low", "close", "volume"]].to_numpy(float).tobytes())
    digest.update(table.tobytes())
    digest.update(sources_digest("strategies/rl").encode())
    return digest.hexdigest()[:32]


def _train(trainer: Trainer, path: Path, resume: bool) -> Checkpoint:
    tensorflow()
    settings, reached = trainer.settings, trainer.start()
    if resume:
        with contextlib.suppress(*storage.DAMAGE):
            reached = Checkpoint(**storage.unpack(path))
    per_update = settings.batch * settings.members
    done, total = len(reached.log) * per_update, settings.updates * per_update
    _say(f"Resuming training at {done:,} of {total:,} episodes" if done else f"Training on {total:,} episodes")
    saved_at = time.monotonic()
    with Progress(_title(settings), total, True, done=done) as bar:
        try:
            while (updates := len(reached.log)) < settings.updates:
                reached = trainer.advance(reached)
                bar.advance((len(reached.log) - updates) * per_update)
                if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    _keep(reached, path)
                    saved_at = time.monotonic()
        except KeyboardInterrupt:
            _keep(reached, path)
            raise
    return reached


def _keep(reached: Checkpoint, path: Path) -> None:
    with contextlib.suppress(OSError):
        write_whole(path, storage.pack({name: np.asarray(part) for name, part in reached._asdict().items()}))


def _title(settings: Training) -> str:
    return f"{settings.method} method, seed {settings.seed}"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

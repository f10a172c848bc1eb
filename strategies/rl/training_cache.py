"""From candles to a trained policy: reuse one from the cache, or train with a progress bar and checkpoints."""

import contextlib
import hashlib
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from tapewalk.common.files import cache_folder, sources_digest, write_whole
from tapewalk.common.progress import Progress
from tapewalk.data import FIELDS
from tapewalk.errors import PolicyError
from tapewalk.strategies.rl import storage
from tapewalk.strategies.rl.problems import Problem
from tapewalk.strategies.rl.rewards import RewardCosts
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.storage import Trained
from tapewalk.strategies.rl.training import Checkpoint, Learner

CHECKPOINT_SECONDS = 2.0


def learn(candles: pd.DataFrame, problem: Problem, costs: RewardCosts, settings: Training, reuse: bool) -> Trained:
    described = {"settings": asdict(settings), "costs": costs.settings}
    path = cache_folder() / "policies" / f"{_key(candles, problem, described)}.npz"
    if reuse:
        with contextlib.suppress(PolicyError):  # absent or damaged
            trained = storage.read_policy(path)
            _say(f"Reusing the policy trained on the same candles and settings ({_title(settings)})")
            return trained

    learner, checkpoint = problem.learner(), path.with_suffix(".checkpoint")
    reached = _train(learner, checkpoint, reuse)
    trained = Trained(
        reached.network,
        tuple(indicator.name for indicator in problem.indicators),
        {indicator.name: indicator.code for indicator in problem.indicators if indicator.code is not None},
        problem.scales,
        problem.holdings,
        problem.interval,
        candles.index[0].tz_convert("UTC"),
        candles.index[-1].tz_convert("UTC"),
        described,
        learner.curves(reached),
    )
    with contextlib.suppress(OSError):  # without a writable cache, every run trains for itself
        write_whole(path, trained.to_bytes())
        checkpoint.unlink(missing_ok=True)
    return trained


def _key(candles: pd.DataFrame, problem: Problem, described: object) -> str:
    """A hash of all that the weights depend on. Indicators count by their values too, so a changed global shows."""
    names = [(each.name, each.code) for each in problem.indicators]
    digest = hashlib.sha256(repr([names, problem.holdings, described]).encode())
    digest.update(pd.DatetimeIndex(candles.index).as_unit("us").to_numpy("datetime64[us]").tobytes())
    for table in (*(candles[field].to_numpy(float) for field in FIELDS), *problem.tables):
        digest.update(table.tobytes())
    digest.update(sources_digest("strategies/rl").encode())
    return digest.hexdigest()[:32]


def _train(trainer: Learner, path: Path, resume: bool) -> Checkpoint:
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

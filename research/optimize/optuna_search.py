"""Letting Optuna's TPE sampler choose the trials, in a space too large for a grid."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tapewalk.common.validation import is_number
from tapewalk.errors import MissingExtraError, SettingError
from tapewalk.research.optimize.constraints import Point
from tapewalk.research.optimize.search_space import Axis, Points, Space

try:
    import optuna
except ImportError:
    raise MissingExtraError('search="optuna"', "optuna") from None

MOST_SAMPLES = 10_000  # each suggestion weighs all earlier trials
_MOST_MISSES = 100_000


def check_samples(samples: int | None) -> None:
    if samples is None or samples > MOST_SAMPLES:
        raise SettingError(f"an Optuna search needs `samples`, the number of trials, up to {MOST_SAMPLES:,}")


def _distribution(axis: Axis) -> Any:
    """Of places on the axis, so that any value can be an option. Rising or falling numbers keep their order."""
    if axis.count is None:
        return optuna.distributions.FloatDistribution(0, 1)
    if axis.span or isinstance(axis.listed, range) or all(map(is_number, axis.listed)):
        return optuna.distributions.IntDistribution(0, axis.count - 1)
    return optuna.distributions.CategoricalDistribution(range(axis.count))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def search(
    space: Space, allows: Callable[[Point], bool] | None, samples: int, seed: int, score: Callable[[Points], np.ndarray]
) -> None:
    """Have up to `samples` different points scored, in rounds whose size does not depend on the number of workers."""
    distributions = {str(place): _distribution(axis) for place, axis in enumerate(space.axes)}
    chance, size = random.Random(seed), max(8, samples // 40)
    seen: set[tuple[Any, ...]] = set()

    def is_new(places: tuple[float, ...]) -> bool:
        return space.key(places) not in seen and (allows is None or allows(space.at(places)))

    def choose() -> tuple[float, ...] | None:
        """Optuna's suggestion; a random one in place of a repeat, or of one that breaks the constraint."""
        trial = study.ask(distributions)
        study.tell(trial, state=optuna.trial.TrialState.FAIL)  # what is tried is added once its score is known
        places = tuple(trial.params[name] for name in distributions)
        for _ in range(_MOST_MISSES):
            if is_new(places):
                seen.add(space.key(places))
                return places
            places = space.draw(chance)
        return None

    with _quietly():
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
        while wanted := min(size, samples - len(seen), (space.count or samples) - len(seen)):
            chosen: list[tuple[float, ...]] = []
            while len(chosen) < wanted and (places := choose()) is not None:
                chosen.append(places)
            scores = score(Points.of(space.names, [space.at(places) for places in chosen])) if chosen else ()
            for places, value in zip(chosen, scores, strict=True):
                values = dict(zip(distributions, places, strict=True))
                worth = float(value) if math.isfinite(value) else math.copysign(1e300, value)
                study.add_trial(optuna.trial.create_trial(params=values, distributions=distributions, value=worth))
            if len(chosen) < wanted:
                break

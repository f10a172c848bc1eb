"""Gradient ascent, for any reward whose gradient is known."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tapewalk.arrays import Floats
from tapewalk.common.validation import check_whole, is_finite
from tapewalk.errors import PolicyError, SettingError

MOST_EPOCHS = 10_000_000
_RUNAWAY = 1e12  # times the size of the first reward


class Ascent(NamedTuple):
    """Row 0 of each history is the start, and row n follows epoch n."""

    path: Floats
    rewards: Floats

    @property
    def theta(self) -> Floats:
        """The final parameters."""
        return np.asarray(self.path[-1])


def ascend(
    objective: Callable[[Floats], tuple[float, Floats]], start: int | npt.ArrayLike, *, rate: float, epochs: int
) -> Ascent:
    """Repeat `theta += rate * gradient`, where `objective(theta)` gives the reward and its gradient.

    `start` is the first theta, or the number of parameters, which then start from zeros.
    """
    check_whole("epochs", epochs, 1, MOST_EPOCHS)
    if not (is_finite(rate) and rate > 0):
        raise SettingError(f"rate must be a number above 0, not {rate!r}")
    theta = np.zeros(start) if isinstance(start, int | np.integer) else np.array(start, float)
    path, rewards = np.empty((epochs + 1, *theta.shape)), np.empty(epochs + 1)
    for epoch in range(epochs + 1):
        path[epoch] = theta
        rewards[epoch], gradient = objective(theta)
        if np.shape(gradient) != theta.shape:
            raise SettingError(f"the gradient has shape {np.shape(gradient)}, and theta {theta.shape}")
        if not (np.isfinite(gradient).all() and -_RUNAWAY * (1 + abs(rewards[0])) < rewards[epoch] < math.inf):
            mend = f"lower the rate from {rate:g}" if epoch else "the reward or its gradient is not finite at the start"
            raise PolicyError(f"gradient ascent diverged at epoch {epoch:,}: {mend}")
        theta = theta + rate * np.asarray(gradient)
    return Ascent(path, rewards)

"""How a policy is trained."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

from tapewalk.common.validation import check_whole, is_finite, span_words, suggest
from tapewalk.errors import SettingError

Method = Literal["paper", "exact", "sharpe"]


class Train(TypedDict, total=False):
    """What `Policy(train=...)` may set. The rest comes from the method's defaults."""

    episodes: int
    seed: int
    episode_length: int
    batch: int
    rate: float
    discount: float
    hidden: int
    dropout: float
    members: int
    weight_decay: float
    validation: float
    entropy: float
    risk_aversion: float
    drift: float
    mirror: bool
    prior: float
    shrinkage: float
    fee: float
    slippage: float
    cost_factor: float


Train.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]  # or a spec's unknown keys would be dropped


@dataclass(frozen=True)
class Training:
    """All the settings of a training run. The defaults are those of the paper's learner."""

    method: Method = "paper"
    episodes: int = 3_000_000  # for each member, rounded up to whole batches
    seed: int = 0
    episode_length: int = 96
    batch: int = 256  # episodes an update
    rate: float = 0.001
    discount: float = 0.9
    hidden: int = 23
    dropout: float = 0.5
    members: int = 1
    weight_decay: float = 0.0
    validation: float = 0.0  # the share of the training candles, at their end, that picks the best weights
    entropy: float = 0.0
    risk_aversion: float = 0.0
    drift: float = 1.0  # the share of the training period's mean return that the learner may count on
    mirror: bool = False  # train on the market upside down as well
    prior: float = 0.0  # how much of the trend rule the weights are pulled towards
    shrinkage: float = 0.0  # the t-statistic that a squared distance of 2 from there must gain

    @property
    def updates(self) -> int:
        return -(-self.episodes // self.batch)


DEFAULTS = {
    "paper": Training(),
    "exact": Training(
        "exact", 48_000, episode_length=128, batch=64, rate=0.003, discount=1.0, members=4, entropy=0.03, drift=0.0
    ),
    "sharpe": Training(
        "sharpe", 4_800, episode_length=32, batch=16, rate=0.01, hidden=8, dropout=0, members=4, prior=1, shrinkage=10
    ),
}
# The methods that take each of these settings. All take the others.
_METHODS_OF = {
    **dict.fromkeys(("discount", "dropout", "weight_decay", "validation"), ("exact", "paper")),
    **dict.fromkeys(("entropy", "risk_aversion", "mirror"), ("exact",)),
    **dict.fromkeys(("prior", "shrinkage"), ("sharpe",)),
    "drift": ("exact", "sharpe"),
}
_RANGES = {
    "episodes": (1, 10**10),
    "seed": (0, 2**63 - 1),
    "episode_length": (2, 4096),
    "batch": (1, 4096),
    "discount": (0, 1),
    "hidden": (1, 1024),
    "members": (1, 100),
    "validation": (0, 0.9),
    "drift": (0, 1),
    "prior": (0, 10),
    "cost_factor": (0, 100),
    "fee": (0, 0.5),
    "slippage": (0, 0.5),
}
_MOST_ACTIVATIONS = 2**28


def check(train: Any) -> None:
    """Refuse unknown keys and values out of range."""
    if not isinstance(train, Mapping):
        raise SettingError(f"train must be a dict of settings, such as {{'episodes': 100_000}}, not {train!r}")
    kinds = Train.__annotations__
    for key, value in train.items():
        if key not in kinds:
            raise SettingError(f"train has no setting {key!r}; {suggest(key, kinds)}")
        if kinds[key] is bool:
            if not isinstance(value, bool):
                raise SettingError(f"train.{key} must be true or false, not {value!r}")
            continue
        least, most = _RANGES.get(key, (0, math.inf))
        if kinds[key] is int:
            check_whole(f"train.{key}", value, least, most)
        elif not (is_finite(value) and least <= value <= most):
            raise SettingError(f"train.{key} must be a number {span_words(least, most)}, not {value!r}")
    if train.get("dropout", 0) not in (0, 0.5):
        raise SettingError(f"train.dropout must be 0 or 0.5, not {train['dropout']!r}")
    if train.get("rate") == 0:
        raise SettingError("train.rate must be above 0")


def settle(method: Method, train: Mapping[str, Any]) -> Training:
    """The method's defaults under the user's settings, which `check` has passed."""
    for key in train:
        if method not in (owners := _METHODS_OF.get(key, (method,))):
            raise SettingError(
                f"train.{key} belongs to the {' or '.join(owners)} method, and this one is {method}: leave it out, "
                "or set method"
            )
    names = {field.name for field in dataclasses.fields(Training)}
    given = {key: Train.__annotations__[key](value) for key, value in train.items() if key in names}
    settings = dataclasses.replace(DEFAULTS[method], **given)
    if settings.batch * settings.episode_length * settings.hidden > _MOST_ACTIVATIONS:
        raise SettingError(f"train: batch x episode_length x hidden must be at most {_MOST_ACTIVATIONS:,}")
    return settings

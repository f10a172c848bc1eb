"""The `sweep:` and `walk_forward:` sections of a spec."""

from typing import Any, Literal

from pydantic import Field

from tapewalk.specs.validation import SpecSection

Length = int | float | str


class RangeSpec(SpecSection):
    """Both ends are included. Without `step`: every whole number, or any number if an end has a decimal point."""

    low: int | float = Field(alias="from")
    high: int | float = Field(alias="to")
    step: int | float | None = None
    log: bool = False


class SweepSpec(SpecSection):
    """Which parameters and broker settings to try. `walk_forward` chooses among the same."""

    strategy: str | None = Field(None, description="Its name under `strategies`, if there are several")
    grid: dict[str, Any] = Field(min_length=1, description="For each name a list, or {from, to, step, log}")
    where: str | None = Field(None, description="A condition, such as: fast < slow")
    samples: int | None = Field(None, ge=1, description="Try only so many combinations")
    search: Literal["grid", "optuna"] = "grid"
    seed: int = 0
    maximize: str = Field("sharpe", description="The statistic that picks the winner; -volatility for the lowest")
    statistics: list[str] = Field([], description="Further columns of the table")


class WalkForwardSpec(SpecSection):
    """A length is a number of candles, a share of them such as 0.2, or a time such as 90d."""

    train: Length | None = None
    test: Length | None = None
    folds: int | None = Field(None, ge=1, description="In place of `test`")
    gap: Length = 0
    anchored: bool = False
    validation: float = Field(0.3, gt=0, lt=1, description="The share of training that scores a strategy with `fit`")

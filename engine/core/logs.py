"""The rows that a run writes as it goes, from which a result's tables are built."""

from tapewalk.jit.structs import Fixed, Pointer, Vector, struct


@struct
class FillRow:
    candle: int
    asset: int
    order: int  # its id; NO_ORDER for an exit; SILENT if no hook is told; for a target, FIRST_TARGET less its candle
    reason: int  # plus TAG_UNIT times its tag
    asked: float  # a target's position or weight
    units: float
    price: float
    quote: float  # the price before slippage and the spread
    fee: float
    position: float  # after it


@struct
class FillExtra:
    """More about the fill of the same row, in runs that have events."""

    nanoseconds: int  # its time, if that came from the detail; else NEVER
    scale: float  # the account's money for one point of one unit
    offset: float
    financing: float  # paid since the asset's last fill
    income: float  # received since then


@struct
class TargetRow:
    """A target that ended unfilled, or filled in part. Of the others, the fills tell all."""

    candle: int
    asset: int
    tag: int
    status: int
    asked: float
    is_weight: bool
    has_filled: bool


@struct
class RejectionRow:
    candle: int
    asset: int
    reason: int
    units: float


@struct
class CutRow:
    candle: int
    asset: int
    weight: float
    cut_to: float


@struct
class LevelRow:
    candle: int
    asset: int
    stop_loss: float
    take_profit: float


@struct
class RecordedRow:
    candle: int
    asset: int
    label: int
    value: float


@struct
class Word:
    value: int


@struct
class Label:
    """A tag, or a name given to `market.record`: a node of a search tree by key."""

    key: int
    smaller: int
    larger: int
    length: int
    points: Vector[Word]  # two 32-bit code points in each
    is_recorded: bool


@struct
class RunLog:
    equity: Fixed[Pointer[float]]  # from the first traded candle
    fills: Vector[FillRow]
    fill_extras: Vector[FillExtra]
    ambiguous_fills: Vector[Word]  # the rows of the fills whose trade had met an ambiguous candle
    targets: Vector[TargetRow]
    rejections: Vector[RejectionRow]
    cuts: Vector[CutRow]
    levels: Vector[LevelRow]
    recorded: Vector[RecordedRow]
    recorded_names: int
    ambiguous: int
    ambiguous_at: int
    ruined_at: int

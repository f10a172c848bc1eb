"""All that a run knows, behind one address, so that it can stop at any decision and go on later.

Sides and directions are +1.0 (buy, up) or -1.0 (sell, down). Prices are positive, so 0.0 stands for "none".
"""

from tapewalk.jit.structs import Pointer, Vector, struct

EPSILON = 1e-9  # prices, units and exposures this close, relatively, are equal
DUST = 1e-12  # equity that is this small a share of cash is the rounding of zero
NEVER = 2**62  # a candle that no run reaches
NO_ORDER, SILENT = 0, -1

# The kinds of order. Each of the first four has a book per side; an asset has one slot for either kind of target.
MARKET, AT_CLOSE, LIMIT, STOP, TARGET, WEIGHT = range(6)
BOOKS = 8

STATUSES = ("none", "open", "filled", "cancelled", "expired", "rejected")
NONE, OPEN, FILLED, CANCELLED, EXPIRED, REJECTED = range(6)

# Why a fill happened: the kind of its order, or one of the rest.
REASONS = (
    *("market", "at_close", "limit", "stop", "target", "target"),
    *("stop_loss", "take_profit", "trailing_stop", "liquidation", "ruin", "delisted"),
)
STOP_LOSS, TAKE_PROFIT, TRAILING_STOP, LIQUIDATION, RUIN, DELISTED = range(6, 12)

REFUSALS = ("not enough equity for this exposure", "smaller than one lot")
UNAFFORDABLE, UNDER_A_LOT = range(2)

# How far the present candle has come.
MATCHING, REPORTING, CONCLUDING = range(3)


@struct
class Exits:
    """The exits that an order, or a call to `set_exits`, names."""

    stop_loss: float
    stop_loss_pct: float
    take_profit: float
    take_profit_pct: float
    trail_pct: float


@struct
class Order:
    asset: int
    kind: int
    status: int
    placed: int  # its turn among all orders and targets
    candle: int  # when it was placed
    deadline: int  # it expires once its asset has had this many candles
    side: float
    units: float  # still to fill; for a target, the position wanted
    weight: float
    tolerance: float
    limit: float
    stop: float
    exits: Exits
    sibling: int  # the next in its ring of orders that cancel each other
    older: int  # the next in its asset's list of orders that may be open
    charged: bool  # it has paid the fee per order
    silent: bool  # no hook asked for it, and none is told of its fills


@struct
class BookEntry:
    """An order's place in a heap."""

    priority: float
    order: int


@struct
class Book:
    tickets: Vector[BookEntry]


@struct
class PositionExits:
    """The exits of an open position."""

    stop_loss: float
    take_profit: float
    trail_pct: float
    peak: float  # the best price that the trailing stop has seen
    leaving: int  # the reason of a stop that has been hit, while the volume cap holds part of the position back
    unproven: bool  # the take-profit came with a limit entry inside this candle
    late_entry: bool  # there was a limit entry inside this candle
    logged_stop: float
    logged_take_profit: float


@struct
class Asset:
    close: Pointer[float]  # NaN where the asset has no candle
    position: float
    multiplier: float
    price: float  # what the position is valued at right now
    seen: int  # its candles so far
    floor: float  # a candle that stays between floor and ceiling cannot trigger anything
    ceiling: float
    watched: bool
    unsettled: bool  # a market order or a target may be waiting
    low: Pointer[float]
    high: Pointer[float]
    open: Pointer[float]
    volume: Pointer[float]
    funding: Pointer[float]  # the rate due at each open
    number: int  # its place by name, and the id of its target; -1 for a portfolio's market, which is no asset
    column: int  # its place as the user passed it
    name: Pointer[int]  # 32-bit code points
    name_length: int
    name_key: int
    last_candle: int
    lot: float
    borrow_rate: float
    funded: bool
    entry_price: float
    financing: float  # interest and funding paid since its last fill
    traded: float  # units, in the candle `traded_at`
    traded_at: int
    newest_order: int
    tickets: int  # in all its books
    waiting: int  # tickets of market orders
    held_back: bool  # in the present auction, an earlier order of this asset is still to fill
    guard: PositionExits


@struct
class Costs:
    fee: float
    maker_fee: float
    fee_per_unit: float
    fee_per_order: float
    slippage: float
    interest: float


@struct
class Rules:
    leverage: float
    maintenance_margin: float
    volume_share: float
    limit_margin: float  # how far through a limit the price must trade, relatively
    fill_at_close: bool
    financed: bool
    deposited: bool


@struct
class Account:
    cash: float
    equity: float
    gross: float  # exposure; up to date only while orders are being matched
    withheld: float  # buying power freed inside this candle, which other assets cannot count on


@struct
class FillRow:
    candle: int
    asset: int
    order: int  # its id; NO_ORDER for a target or an exit, and SILENT for an order that is so
    reason: int
    units: float
    price: float
    quote: float  # the price before slippage
    fee: float
    financing: float
    position: float  # after it


@struct
class RejectionRow:
    candle: int
    asset: int
    reason: int
    units: float


@struct
class LevelRow:
    candle: int
    asset: int
    stop_loss: float
    take_profit: float


@struct
class NoteRow:
    candle: int
    asset: int
    name_key: int
    value: float


@struct
class Word:
    value: int


@struct
class Journal:
    equity: Pointer[float]  # from the first traded candle
    fills: Vector[FillRow]
    rejections: Vector[RejectionRow]
    levels: Vector[LevelRow]
    notes: Vector[NoteRow]
    note_keys: Vector[Word]
    note_names: Vector[Word]  # their code points, each name ended by -1
    ambiguous: int
    ambiguous_at: int
    ruined_at: int


@struct
class Hooks:
    """Addresses of compiled hooks. Where one is 0 the loop returns, for Python to call the hook."""

    strategy: int
    on_candle: int
    on_fill: int
    wants_fills: bool
    first_candle: int
    reported: int  # fills


@struct
class Clock:
    ticks: Pointer[int]  # UTC
    local: Pointer[int]  # in the data's zone
    ticks_a_second: int
    has_local: bool


@struct
class State:
    now: int
    phase: int
    first: int  # the first traded candle
    length: int
    account: Account
    assets: Vector[Asset]  # by name, so that the order in which they were passed changes nothing
    portfolio: Asset  # stands in for an asset in the market of a portfolio
    watched: bool  # some asset is
    requested: bool  # a hook has asked for something since the loop last looked
    closing: bool  # an at-the-close order may be waiting
    next_delisting: int
    fast_until: int  # the first candle that a compiled hook may not go on to by itself
    hooks: Hooks
    rules: Rules
    costs: Costs
    journal: Journal
    clock: Clock
    parts: Pointer[int]  # of the loop; see compiler/deferring.py
    deposits: Pointer[float]
    numbers: Pointer[int]  # of the assets, by column
    books: Vector[Book]
    orders: Vector[Order]  # indexed by id; the first are the assets' targets
    named_exits: Exits  # room for the arguments of set_exits
    admitted: int  # orders that have been put in their books
    placed: int
    queue: Vector[BookEntry]
    due: Vector[BookEntry]

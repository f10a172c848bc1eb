"""All that a run knows, behind one address, so that it can stop at any decision and go on later.

Sides and directions are +1.0 (buy, up) or -1.0 (sell, down). NaN stands for a price that is not set.
"""

from tapewalk.engine.core.logs import Label, RunLog
from tapewalk.jit.structs import Fixed, Pointer, Vector, struct


@struct
class Exits:
    """The exits that an order, or a call to `set_exits`, names. A share of 0 is not set."""

    stop_loss: float
    stop_loss_pct: float
    take_profit: float
    take_profit_pct: float
    trail_pct: float
    stop_tag: int
    profit_tag: int
    trail_tag: int


@struct
class Bill:
    """An order's fills so far, where its fee has bounds."""

    charges: float  # before `min_fee` and `max_fee_share`
    value: float


@struct
class Order:
    asset: int
    kind: int
    status: int
    deadline: int  # it expires once its asset has had this many candles
    limit: float
    side: float
    units: float  # still to fill; for a target, the position wanted
    has_filled: bool  # at least in part
    silent: bool  # no hook asked for it, and none is told of its fills
    reduce_only: bool
    cut_to_fit: bool
    was_cut: bool
    may_reduce: bool  # an entry placed before it can make it an order against the position
    is_dormant: bool  # reduce-only, and waiting for an entry
    fits_position: bool  # it was no larger than the position when it was placed against it
    exits: int  # its place in `State.exits`, counted from 1
    tag: int
    sibling: int  # the next in its ring of orders that cancel each other
    follower: int  # its asset's next order, if that was placed in the same candle
    placed: int  # its turn among all orders and targets
    candle: int  # when it was placed
    asked: float  # units, a position or a weight
    stop: float
    bill: int  # its place in `State.bills`, counted from 1
    older: int  # the next in its asset's list of orders that may be open
    next_reducer: int  # in its asset's list of orders against the position


@struct
class BookEntry:
    """An order's place in a heap."""

    priority: float
    order: int


@struct
class Book:
    entries: Vector[BookEntry]


@struct
class PositionExits:
    """The exits of an open position."""

    is_set: bool
    is_logged: bool  # the last row of the log has a level
    unproven: bool  # a take-profit came with a limit entry inside this candle
    late_entry: bool  # there was a limit entry inside this candle
    leaving: int  # the reason of a stop that has been hit, while the volume cap holds part of the position back
    stop_loss: float
    take_profit: float
    trail_pct: float
    peak: float  # the best price that the trailing stop has seen
    logged_stop: float
    logged_take_profit: float
    stop_tag: int
    profit_tag: int
    trail_tag: int


@struct
class PriceColumns:
    close: Pointer[float]  # NaN where the asset has no candle
    open: Pointer[float]
    high: Pointer[float]
    low: Pointer[float]


@struct
class Tape:
    """An asset's candles, or the finer rows inside them. A trade or a quote is a flat candle."""

    prices: Fixed[PriceColumns]
    lowest: Fixed[Pointer[float]]  # of all prices, bids and asks in a row
    highest: Fixed[Pointer[float]]
    volume: Pointer[float]  # in real shares
    is_quoted: Fixed[bool]
    has_volume: bool
    first_volume: int  # no row before this one has any
    bid: PriceColumns
    ask: PriceColumns


@struct
class DetailTape:
    tape: Tape
    ticks: Pointer[int]
    nanoseconds_a_tick: int
    starts: Pointer[int]  # by candle, its first row
    ends: Pointer[int]  # and the row after its last; equal where detail is missing
    row: int
    next_row: int
    skipped_from: int
    exists: bool


@struct
class Costs:
    """An asset's, in its own currency and for real shares. 0 is "none"."""

    fee: float
    slippage: float
    fee_per_unit: float
    fee_per_order: float
    min_fee: float
    max_fee_share: float
    impact: float
    maker_fee: float
    min_value: float
    volume_share: float
    borrow_rate: float


@struct
class FundingSchedule:
    nanoseconds: Pointer[int]  # rising, and ended by NEVER
    rates: Pointer[float]
    paid: int
    exists: bool


@struct
class Asset:
    """The fields that every decision or fill reads come first, so that they share few lines of the cache."""

    position: float
    scale: float  # the account's money for one point of one unit: the multiplier times the currency's rate
    price: float  # what the position is valued at right now
    seen: int  # its candles so far
    offset: float  # a back-adjusted future's real price, less `price`
    watched: bool
    unsettled: bool  # a market order or a target may be waiting
    tradable: bool  # at the moment that is being matched
    is_contract: Fixed[bool]
    is_elaborate: Fixed[bool]  # its fills depend on quotes, detail or volume
    has_terms: Fixed[bool]  # it is elaborate, or has lots, a margin, limits to its orders, or costs that are not linear
    held_back: bool  # in the present auction, an earlier order of this asset is still to fill
    is_ambiguous: bool  # its trade has met an ambiguous candle since its last fill
    floor: float  # a candle that stays between floor and ceiling cannot trigger anything
    ceiling: float
    entries: int  # in all its books
    market_entries: int
    exit_entries: int
    number: Fixed[int]  # its place by name, and the id of its target; -1 for a portfolio's market, which is no asset
    entry_price: float
    entry_index: int
    newest_reducer: int
    tolerance: float  # of its target weight
    cut: float  # the share of that weight that the account could not afford
    rate: float  # the account's money for one of its currency
    multiplier: float
    real_shares: float  # in one unit of adjusted prices
    costs: Fixed[Costs]
    candles: Tape
    exits: PositionExits
    margin: float  # for one contract; 0 if leverage applies
    long_only: bool
    column: int  # its place as the user passed it
    lot: Fixed[float]
    newest_order: int  # of those that may be open
    last_order: int
    closing_order: int  # the latest market order against the position
    closing_units: float  # of that one, and of those before it in its candle
    adding_order: int  # the latest on the position's side
    dormant_orders: int  # no fewer than are open
    volume: Pointer[float]  # as hooks see it
    name: Pointer[int]  # 32-bit code points
    name_length: int
    name_key: int
    tick: Fixed[float]
    last_candle: int
    calendar: int  # its row in the clock's tables
    currency: int  # its row in the table of rates, counted from 1
    has_pending_exits: bool  # some order of its may carry exits
    in_detail: bool  # its prices come from `detail` now
    is_paused: bool  # it has no price at this step inside the candle
    bid: float
    ask: float
    step: int  # names the row that `row_volume` and `traded` belong to
    row_volume: float  # in units
    traded: float
    financing: float  # interest and funding paid since its last fill
    income: float  # dividends, and a contract's gain from conversion, since its last fill
    settled: float  # a contract's position times its price, at the last close
    funding: FundingSchedule
    detail: DetailTape


@struct
class Rules:
    leverage: float
    maintenance_margin: float
    limit_on_touch: bool
    fill_at_close: bool
    is_isolated: bool
    has_contracts: bool
    has_events: bool  # any of `Events`, funding or detail


@struct
class Timetable:
    """Values by candle, in rows laid end to end."""

    values: Pointer[float]
    exists: bool
    constant: float  # for a yearly rate that has no table


@struct
class SizingRow:
    """A weight that is being sized."""

    order: int
    units_per_equity: float
    position: float
    buy_cost: float  # for a unit; NaN unless its costs are linear
    sell_cost: float
    fixed_cost: float


@struct
class Events:
    accrues: bool  # interest, on cash or on shorts
    pays_on_cash: bool
    is_funded: bool
    changes_instruments: bool  # any table from `rates` to `dividends` exists
    has_detail: bool
    interest: Timetable
    cash_rate: Timetable
    deposits: Timetable
    rates: Timetable  # a row for each currency
    real_shares: Timetable  # from here on, a row for each asset as it was passed
    offsets: Timetable
    splits: Timetable
    dividends: Timetable
    rolls: Timetable
    flows: Timetable  # written: what each asset paid in or out, apart from its fills
    members: Pointer[int]  # a bit for each asset and candle
    has_universe: bool
    next_funding: int  # in nanoseconds
    fills_before: int  # this candle


@struct
class Account:
    cash: float  # as if contracts were paid for in full; `ledger.cash_of` gives the true one
    equity: float
    gross: float  # exposure; this and the next are up to date only while orders are being matched
    used: float  # of leverage times equity: exposure, but a contract with a margin counts as that times leverage
    withheld: float  # buying power freed inside this candle, which other assets cannot count on
    dividends: float
    cash_interest: float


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
    nanoseconds_a_tick: int  # this and the next are set in runs with events
    candle_nanoseconds: int
    days: Pointer[int]  # each candle's trading date; this and the next two have a row for each calendar
    candles_left: Pointer[int]
    endings: Pointer[int]
    has_local: bool
    has_days: bool
    has_endings: bool
    endings_read: int  # the bits that hooks have asked for


@struct
class State:
    now: int
    phase: int
    event: int  # why the loop returned
    first: Fixed[int]  # the first traded candle
    length: Fixed[int]
    account: Account
    assets: Fixed[Vector[Asset]]  # by name, so that the order in which they were passed changes nothing
    watched: bool  # some asset is
    exposed: bool  # a move of prices could liquidate or ruin the account
    requested: bool  # a hook has asked for something since the loop last looked
    closing: bool  # an at-the-close order may be waiting
    in_steps: bool  # the rows inside a candle are being matched
    checks_margin: bool  # at this close
    next_delisting: int
    fast_until: int  # the first candle that a compiled hook may not go on to by itself
    hooks: Hooks
    rules: Fixed[Rules]
    log: RunLog
    clock: Clock
    events: Events
    numbers: Pointer[int]  # of the assets, by column
    books: Vector[Book]
    orders: Vector[Order]  # indexed by id; the first are the assets' targets
    exits: Vector[Exits]
    bills: Vector[Bill]
    labels: Vector[Label]  # numbered from 1
    admitted: int  # orders that have been put in their books
    placed: int
    placed_before: int  # the candle `placed_at`
    placed_at: int
    sizing: Vector[SizingRow]
    queue: Vector[BookEntry]
    due: Vector[BookEntry]
    portfolio: Asset  # stands in for an asset in the market of a portfolio

"""The numbers that stand for kinds of order, their fates, and the reasons for fills."""

EPSILON = 1e-9  # prices, units and exposures this close, relatively, are equal
DUST = 1e-12  # equity that is this small a share of cash is the rounding of zero
NEVER = 2**62  # a candle, or a time, that no run reaches
NO_ORDER, SILENT, FIRST_TARGET = 0, -1, -2
TAG_UNIT = 256  # fills are many, so a row keeps its tag and its reason in one word
MOST_ORDERS_A_CANDLE = 200_000

# The kinds of order. An asset has one slot for either kind of target.
MARKET, AT_CLOSE, LIMIT, STOP, TARGET, WEIGHT = range(6)
# The other kinds have a book for each side. Reduce-only limits and stops have their own, as they count as exits.
EXIT_LIMIT, EXIT_STOP = LIMIT + 2, STOP + 2
BOOKS = 12

# An order's fate: the status that hooks see, and the reason that `result.orders` gives.
FATES = (
    ("none", ""),
    ("open", ""),
    ("filled", ""),
    ("expired", ""),
    ("cancelled", "by the strategy"),
    ("cancelled", "an order linked by oco filled"),
    ("cancelled", "its position closed"),
    ("cancelled", "no position to reduce"),
    ("cancelled", "a later target replaced it"),
    ("cancelled", "not in the universe"),
    ("cancelled", "delisted"),
    ("cancelled", "the account was ruined"),
    ("cancelled", "no units"),
    ("rejected", "not enough equity for this exposure"),
    ("rejected", "smaller than one lot"),
    ("rejected", "worth less than min_value"),
    ("rejected", "allow_short is off"),
    ("rejected", "a weight has no size at a price of 0"),
)
NONE, OPEN, FILLED, EXPIRED = range(4)
CANCELLED, BY_OCO, POSITION_CLOSED, NOTHING_TO_REDUCE, REPLACED, NOT_A_MEMBER, NOT_LISTED, RUINED, EMPTY = range(4, 13)
UNAFFORDABLE, UNDER_A_LOT, UNDER_MIN_VALUE, NO_SHORTS, PRICE_OF_ZERO = range(13, 18)
STATUSES = tuple(status for status, _ in FATES)

# Why a fill happened: the kind of its order, or one of the rest. From LIQUIDATION on, the volume cap is ignored.
REASONS = (
    *("market", "at_close", "limit", "stop", "target", "target"),
    *("stop_loss", "take_profit", "trailing_stop", "liquidation", "ruin", "delisted", "withdrawal", "roll"),
)
STOP_LOSS, TAKE_PROFIT, TRAILING_STOP, LIQUIDATION, RUIN, DELISTED, WITHDRAWAL, ROLL = range(6, 14)

# How far the present candle has come.
MATCHING, REPORTING, CONCLUDING = range(3)

# The bits that say what a candle ends.
SESSION_ENDS, WEEK_ENDS, MONTH_ENDS = 1, 2, 4

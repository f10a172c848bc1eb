"""Three candles, and ways to spell them in a file."""

import pandas as pd

from tapewalk.data import FIELDS

VALUES = [
    [1000.5, 1100.25, 990.0, 1050.75, 1500.0],
    [1051.0, 1200.0, 1040.5, 1190.0, 2500000.0],
    [1189.5, 1195.0, 1101.0, 1120.0, 300.0],
]
TIMES = pd.date_range("2024-01-12 13:30", periods=3, freq="D", tz="UTC", name="time", unit="us")
EXPECTED = pd.DataFrame(VALUES, index=TIMES, columns=list(FIELDS))
HEADER = "time,open,high,low,close,volume"
ROW = "{t:%Y-%m-%d %H:%M},{o},{h},{l},{c},{v}"
SECONDS = [int(time.timestamp()) for time in TIMES]
ROWS = [[second, *values] for second, values in zip(SECONDS, VALUES, strict=True)]


def lines(row):
    rows = zip(TIMES, VALUES, strict=True)
    return [
        row.format(t=t, s=int(t.timestamp()), q=v * c, o=o, h=h, l=low, c=c, v=v, n=n, d=n + 3, a=(h + low) / 2)
        for n, (t, (o, h, low, c, v)) in enumerate(rows)
    ]


def text(header=HEADER, row=ROW):
    return "\n".join([header, *lines(row)] if header else lines(row)) + "\n"


def assert_expected(candles):
    pd.testing.assert_frame_equal(candles[list(FIELDS)], EXPECTED, check_freq=False)

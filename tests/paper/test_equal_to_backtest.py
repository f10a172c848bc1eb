"""However the candles come, the journal holds the fills of one backtest from its start.

TAPEWALK_ALL_PUBLISHED=1 tries all forty published strategies, in place of a seeded few.
"""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time

import pandas as pd
import pytest

from tapewalk import backtest, read_candles
from tapewalk.data import synthetic_candles
from tapewalk.paper import account
from tapewalk.paper.journal import Journal

import published

NAMES = list(published.STRATEGIES)
if not os.environ.get("TAPEWALK_ALL_PUBLISHED"):
    NAMES = [*random.Random(0).sample(sorted(set(NAMES) - published.PORTFOLIOS), 4), "MomentumRotation"]
HISTORY, FORWARD = 700, 500


class Killed(BaseException):
    pass


def assert_same_fills(decisions, expected):
    fills = [fill for decision in decisions for fill in decision.fills]
    assert [(pd.Timestamp(own["time"]), own["asset"]) for own in fills] == list(
        zip(expected.fills["time"], expected.fills["asset"], strict=True)
    )
    for column in ("units", "price", "fee"):
        assert [own[column] for own in fills] == pytest.approx(expected.fills[column].tolist(), rel=1e-9)
    assert [decision.time for decision in decisions] == expected.times.tolist()
    assert [decision.equity for decision in decisions] == pytest.approx(expected.equity.tolist(), rel=1e-9)


@pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")
@pytest.mark.parametrize("name", NAMES)
def test_any_feeding_with_kills_and_restarts_gives_the_fills_of_one_backtest(name, desk, monkeypatch):
    dice, strategy = random.Random(name), published.STRATEGIES[name]
    candles = published.candles_for(name, HISTORY + FORWARD)
    frames = candles if isinstance(candles, dict) else {"candles": candles}
    data = {"assets": [f"{asset}.parquet" for asset in frames]} if frames is candles else "candles.parquet"
    desk.specify({"use": f"{strategy.__module__}:{name}"}, data=data, broker=published.SETTINGS, compiled=False)
    monkeypatch.setattr(account, "_MOST_REPLAYS", 3)
    execute, fuse = Journal._execute, [0]

    def failing(journal, sql, *values):
        fuse[0] -= 1
        if fuse[0] == 0:
            raise Killed
        return execute(journal, sql, *values)

    monkeypatch.setattr(Journal, "_execute", failing)
    counts = dict.fromkeys(frames, HISTORY)
    while not desk.decisions or len(desk.decisions) <= FORWARD:
        fuse[0] = dice.choice([0, dice.randrange(1, 80)])
        try:
            with desk.trader() as trader:
                for _ in range(dice.randint(1, 4)):
                    for asset, frame in frames.items():  # a portfolio's files grow out of step
                        counts[asset] += dice.choice([0, 1, 1, 2, 40, 150]) if desk.decisions else 0
                        frame.iloc[: counts[asset]].to_parquet(desk.folder / f"{asset}.parquet")
                    trader.step()
        except Killed:
            continue
    expected = backtest(strategy(), candles, start=HISTORY - 1, compiled=False, **published.SETTINGS)
    print(name, expected.fill_count, "fills")
    assert_same_fills(desk.decisions, expected)
    assert desk.decisions[-1].orders == [
        pytest.approx(order) for order in json.loads(expected.next_orders.to_json(orient="records"))
    ]


def test_a_process_that_is_killed_loses_and_repeats_nothing(desk):
    candles = synthetic_candles(100, price=100, seed=3)
    desk.specify(compiled=False)
    desk.once(candles.iloc[:50])
    desk.write(candles)
    program = "import typer; from tapewalk.cli.paper import paper; typer.run(paper)"
    command, lines = [sys.executable, "-c", program, desk.spec, "--journal", desk.journal, "--json"], []
    for pause in (0, 0.02):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines += [process.stdout.readline() for _ in range(3)]
            time.sleep(pause)
            process.kill()
            lines += process.stdout.readlines()
    lines += subprocess.run([*command, "--once"], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()

    # Marking a line as shown and writing it cannot be one act, so a kill between the two may cost that line.
    shown = pd.DatetimeIndex([json.loads(line)["time"] for line in lines])
    assert shown.is_unique and shown.is_monotonic_increasing and len(candles.index[50:].difference(shown)) <= 2
    with desk.trader() as trader:
        read = read_candles(desk.folder / "candles.csv")
        expected = backtest(trader._spec.strategies["own"], read, start=49)
        assert_same_fills(trader.decisions(), expected)
    assert len(pd.read_csv(desk.journal / "fills.csv")) == expected.fill_count > 10
    with sqlite3.connect(desk.journal / "journal.sqlite") as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)

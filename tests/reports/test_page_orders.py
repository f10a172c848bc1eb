"""The page says what became of each order, and what trading cost."""

import html
import re

import pytest

from tapewalk import Strategy, backtest
from tapewalk.strategies import FromWeights
from tapewalk.testing import candle_table


class Ladder(Strategy):
    def on_candle(self, market):
        if market.index == 0:
            market.buy(10, stop_loss=95)
            market.sell(4, limit=103, reduce_only=True, tag="<first>")
            market.buy(1, limit=90, expires=1)
            market.sell(6, limit=110, reduce_only=True)


def page_of(result, folder):
    result.report(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def table_under(heading, page):
    rows = re.findall(r"<tr.*?</tr>", page.split(f"<h3>{heading}</h3>")[1].split("</table>")[0], re.DOTALL)
    return [[html.unescape(cell) for cell in re.findall(r"<t[dh](?: [^>]*)?>(.*?)</t[dh]>", row)] for row in rows]


def test_the_page_lists_orders_with_their_fates_and_those_that_stand(tmp_path):
    page = page_of(backtest(Ladder(), candle_table(100, "100/104/99/101", 101)), tmp_path)
    header, *rows = table_under("Orders", page)
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert columns["Status"] == ("filled", "filled", "expired", "open")
    assert columns["Filled"] == ("10", "-4", "0", "0")
    assert columns["Tag"][1] == "<first>"
    assert "<first>" not in page
    assert table_under("Orders that stand after the last close", page) == [
        ["Units", "Limit", "Stop"],
        ["-6", "110", "-"],
        ["-6", "-", "95"],
    ]
    assert "cut to fit</h3>" not in page


@pytest.mark.filterwarnings("ignore:.*cut to fit")
def test_the_page_lists_cut_weights(tmp_path):
    flat = candle_table(100, 100, 100)
    page = page_of(backtest(FromWeights({"A": 1.5, "B": -0.5}), {"A": flat, "B": flat}), tmp_path)
    cuts = [row[1:] for row in table_under("Weights that were cut to fit", page)[1:]]
    assert cuts == [["A", "150.00%", "75.00%"], ["B", "-50.00%", "-25.00%"]]


def test_the_heading_names_a_fee_for_each_unit_in_place_of_a_fee_of_nothing(tmp_path):
    page = page_of(backtest(Ladder(), candle_table(100, 100), fee_per_unit=0.005), tmp_path)
    heading = page.split("<h1")[1].split("Total return")[0]
    assert "fee per unit 0.005" in heading
    assert "fee 0%" not in heading

import json

import pytest

from tapewalk.paper import PaperTrader, paper_trade


class Desk:
    """A folder with a spec, the files of its candles and a journal."""

    def __init__(self, folder):
        self.folder, self.journal, self.spec = folder, folder / "journal", folder / "spec.yaml"
        self.decisions, self.notices = [], []
        self.listeners = {"on_decision": self.decisions.append, "notify": self.notices.append}

    def specify(self, strategy=None, code=None, data="candles.csv", **keys):
        """`code` is the body of a strategy's class."""
        if code is not None:
            head = "import numpy as np\nfrom tapewalk import Strategy\n\nclass Own(Strategy):"
            (self.folder / "own.py").write_text(head + code.rstrip() + "\n")
        entry = {"use": "own.py:Own"} if code else strategy or {"use": "momentum", "period": 3, "units": 1}
        self.spec.write_text(json.dumps({"data": data, "strategies": {"own": entry}, **keys}))

    def write(self, candles, name="candles.csv"):
        candles.to_csv(self.folder / name, index_label="time")

    def once(self, candles=None):
        if candles is not None:
            self.write(candles)
        return paper_trade(self.spec, self.journal, once=True, **self.listeners)["own"]

    def trader(self):
        return PaperTrader(self.spec, self.journal, **self.listeners)

    def feed(self, candles, counts):
        """Show one process the first so many candles, in turn."""
        with self.trader() as trader:
            for count in counts:
                self.write(candles.iloc[:count])
                trader.step()
            return trader.results["own"]

    @property
    def times(self):
        return [decision.time for decision in self.decisions]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)

"""Paper trading: a journal of candles as they were seen, replayed through the engine at each close."""

from tapewalk.paper.decisions import Decision
from tapewalk.paper.journal import JournalError
from tapewalk.paper.replay import ReplayError
from tapewalk.paper.trader import PaperTrader, paper_trade

__all__ = ["Decision", "JournalError", "PaperTrader", "ReplayError", "paper_trade"]

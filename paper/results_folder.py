"""The report and the tables beside a journal. They are made from it, so losing them loses nothing."""

import pandas as pd

from tapewalk import reports
from tapewalk.errors import TapewalkError
from tapewalk.paper.account import PaperAccounts, settings_on
from tapewalk.paper.expectation import expectation
from tapewalk.paper.revisions import Revision
from tapewalk.reports.formatting import counted
from tapewalk.research.optimize.export import as_csv
from tapewalk.runner.result import Result
from tapewalk.specs.provenance import inputs_of

REVISIONS = "revisions.csv"
_NO_SPLIT = "it learns from candles, and the spec has no `split` after which to backtest it"


def write_folder(accounts: PaperAccounts) -> None:
    spec, journal, results = accounts.spec, accounts.journal, accounts.results
    times, revisions = next(iter(results.values())).times, journal.revisions()
    notes = [f"Paper trading since the candle of {times[0]}. No order was sent.", *journal.fact("notes", [])]
    files = {}
    if revisions:
        table = pd.DataFrame(revisions, columns=[*Revision._fields, "seen_at"])
        files[REVISIONS] = as_csv(table)
        candles = counted(len(table.drop_duplicates(["time", "asset"])), "candle")
        notes.append(f"The source later revised {candles}. The journal's are kept: see {REVISIONS}.")
    for result in results.values():
        notes += _set_statistics(accounts, result)
    sections = [
        expectation(
            name,
            result,
            journal.rows(f"backtest of {name}", 1)[:, 0],
            _NO_SPLIT if accounts.lacks_backtest(accounts.strategies[name]) else "",
        )
        for name, result in results.items()
    ]
    reports.write_results(
        journal.path.parent,
        results,
        title=spec.model.title or "Paper trading",
        notes=dict.fromkeys(notes),
        sections=sections,
        files=files,
        inputs=inputs_of(spec),
    )


def _set_statistics(accounts: PaperAccounts, result: Result) -> list[str]:
    """A benchmark or a rate whose file lags behind the candles must not stop the trading. Returns a note if it does."""
    model = accounts.spec.model
    result.stats_options = {"periods_per_year": model.periods_per_year}
    if accounts.feed is None or (model.benchmark is None and not model.risk_free):
        return []
    try:
        settings = settings_on(accounts.spec, accounts.feed, split=None, end=None)
        options = {name: settings[name] for name in ("risk_free", "periods_per_year", "benchmark")}
        result.stats, result.stats_options = reports.judge(result, **options), options
    except TapewalkError as error:
        return [f"The statistics leave out `benchmark` and `risk_free`: {error}"]
    return []

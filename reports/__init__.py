"""Statistics of a run or of any equity curve, and the tables, pages and folders that show them.

Rich, Plotly and Jinja are imported only when something is shown.
"""

from tapewalk.reports.display import as_html, as_text, comparison
from tapewalk.reports.html.page import write_report
from tapewalk.reports.metrics.annualization import Annualization, calendar_of
from tapewalk.reports.metrics.main_figures import MAIN_FIGURES, Moments, candle_moments, main_figures
from tapewalk.reports.metrics.significance import probabilistic_sharpe
from tapewalk.reports.metrics.statistics import Statistics, judge, statistics
from tapewalk.reports.output_folder import check_folder, write_results
from tapewalk.reports.section import Section
from tapewalk.reports.summary import Judged, as_json

__all__ = [
    "MAIN_FIGURES",
    "Annualization",
    "Judged",
    "Moments",
    "Section",
    "Statistics",
    "as_html",
    "as_json",
    "as_text",
    "calendar_of",
    "candle_moments",
    "check_folder",
    "comparison",
    "judge",
    "main_figures",
    "probabilistic_sharpe",
    "statistics",
    "write_report",
    "write_results",
]

"""Statistics of a run or of any equity curve, and the tables, pages and folders that show them.

Rich, Plotly and Jinja are imported only when something is shown.
"""

from tapewalk.reports.display import as_html, as_text, comparison
from tapewalk.reports.folder import check_folder, write_results
from tapewalk.reports.headline import MAIN_FIGURES, Moments, candle_moments, main_figures
from tapewalk.reports.luck import probabilistic_sharpe
from tapewalk.reports.page import write_report
from tapewalk.reports.section import Section
from tapewalk.reports.stats import Statistics, judge, statistics
from tapewalk.reports.summary import Judged, as_json
from tapewalk.reports.timing import Calendar, calendar_of

__all__ = [
    "MAIN_FIGURES",
    "Calendar",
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

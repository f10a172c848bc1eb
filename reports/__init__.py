"""Statistics of a run or of any equity curve, and the tables, pages and folders that show them.

Rich, Plotly and Jinja are imported only when something is shown.
"""

from tapewalk.reports.headline import MAIN_FIGURES, Moments, candle_moments, main_figures
from tapewalk.reports.luck import probabilistic_sharpe
from tapewalk.reports.section import Section
from tapewalk.reports.stats import Statistics, judge, statistics
from tapewalk.reports.timing import Calendar, calendar_of

__all__ = [
    "MAIN_FIGURES",
    "Calendar",
    "Moments",
    "Section",
    "Statistics",
    "calendar_of",
    "candle_moments",
    "judge",
    "main_figures",
    "probabilistic_sharpe",
    "statistics",
]

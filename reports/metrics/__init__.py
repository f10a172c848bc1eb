"""The statistics of a run or of an equity curve."""

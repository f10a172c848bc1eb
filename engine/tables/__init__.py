"""Building a result's tables from the rows that a run logged."""

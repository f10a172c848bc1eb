"""Files of each format, as tables."""

"""The check that `prepare` does not use later candles."""

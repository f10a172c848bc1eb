"""Reading candles, trades and series from files and untidy frames."""

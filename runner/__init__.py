"""One backtest: fit, prepare, check for look-ahead, execute."""

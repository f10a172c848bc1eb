"""Settings and data that vary by time or by asset, placed on the candles for the loop."""

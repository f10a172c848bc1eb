"""Trading days: by an exchange's calendar, or by the hours that the candles usually keep."""

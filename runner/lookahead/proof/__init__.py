"""Proving that a `prepare` cannot look ahead, or that it does, by running it on stand-ins that hold no data."""

"""Downloading candles from exchanges."""

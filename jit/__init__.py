"""Numba's options, the cache of compiled code, and what compiled code is built from. It knows nothing of trading."""

"""All that needs Numba, and its internals. `jit/backend.py` imports it when something is first compiled."""

"""All that leans on the internals of Numba: structs behind pointers, and compiling the hooks of a strategy."""

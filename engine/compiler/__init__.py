"""Compiles a strategy's hooks from their bytecode. It knows only the operations that `library/` lists."""

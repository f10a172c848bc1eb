"""Stress tests: what a result survives."""

"""Deciding whether and where orders trade."""

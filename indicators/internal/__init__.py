"""What the indicators are built from."""

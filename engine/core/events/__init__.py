"""What happens to an account without an order: financing, corporate actions, currencies, deposits, listings."""

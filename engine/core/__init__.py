"""The event loop, order matching, costs and the ledger."""

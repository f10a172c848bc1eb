"""Statistics, tables and charts."""

"""The report page, and the fragment that a notebook shows."""

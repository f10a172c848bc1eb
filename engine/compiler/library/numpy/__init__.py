"""Arrays, and the libraries that work on them."""

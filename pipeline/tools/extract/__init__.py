"""`extract`: records back to files."""

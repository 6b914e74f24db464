"""From what the user names as SOURCE to rows, and from a row to a sample."""

"""File bytes to normalised pixels."""

"""All the rows of a source in one Arrow table, and what follows from that table."""

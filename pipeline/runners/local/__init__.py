"""Running the graph on this machine's cores."""

"""These tests hold later code to what release 0.1.0 (commit ef77c58) does, through its public names alone."""

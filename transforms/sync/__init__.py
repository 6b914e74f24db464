"""`--sync`: finding what has changed, and planning a job that reuses the rest. The stages then run it as any other."""

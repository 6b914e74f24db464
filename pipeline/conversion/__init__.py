"""`convert` on the launcher: the call, the trial and the plan, progress, and the summary."""

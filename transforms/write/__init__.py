"""From samples to a dataset: the plan, records, parts, shards, the commit, and resuming."""

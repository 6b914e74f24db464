"""Records to shards, and the files beside them."""

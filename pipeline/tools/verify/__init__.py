"""`verify`: the faults of a dataset."""

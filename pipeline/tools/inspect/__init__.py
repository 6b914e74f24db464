"""`inspect`: what a dataset holds."""

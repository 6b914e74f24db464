"""Fields and layouts: samples to record bytes, and back."""

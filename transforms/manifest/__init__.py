"""Sources to rows, and rows to samples."""

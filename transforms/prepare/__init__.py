"""--min-size, --tile and --transform, by which a row gives any number of samples."""

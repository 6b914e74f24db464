"""`export`: a dataset as Parquet, WebDataset or ArrayRecord files."""

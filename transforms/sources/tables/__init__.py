"""Sources with columns: CSV and lists, JSON, Parquet, and tables or rows in Python."""

"""`preview`: a page that shows a dataset."""

"""`imgshard.open`: any record by its number, as numpy arrays, and batches of them. Nothing here uses TensorFlow."""

"""Looking inside TFRecords, ours or anyone's, without TensorFlow."""

"""Running the graph on Apache Flink."""

"""Running the graph on Google Cloud Dataflow."""

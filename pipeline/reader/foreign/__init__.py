"""Finding out what another tool's records hold, as they have no dataset.json."""

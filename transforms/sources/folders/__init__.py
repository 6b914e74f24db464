"""Sources whose files' names say what each picture is: folders, globs and WebDataset shards."""

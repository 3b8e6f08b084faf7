"""A module per command. Each imports its libraries as it runs, so that all start quickly."""

"""Roads to viewpoints."""

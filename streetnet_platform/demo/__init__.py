"""Generated towns and their pictures."""

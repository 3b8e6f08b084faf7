"""Plumbing that knows nothing of crimes or photos."""

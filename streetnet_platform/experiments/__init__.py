"""Fitting, scoring and tracking models, comparing them, and choosing champions."""

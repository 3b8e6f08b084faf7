"""Splits, measures and intervals, and the verdict on whether the photo helps."""

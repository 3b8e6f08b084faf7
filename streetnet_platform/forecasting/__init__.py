"""Forecasts of each street's recorded crime, and their scores."""

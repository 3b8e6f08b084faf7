"""Infers the days for which a city's records are complete. Labels and forecasts share it."""

"""Crimes and images to label sets and splits."""

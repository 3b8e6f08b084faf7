"""The home, and the steps that keep its assets current."""

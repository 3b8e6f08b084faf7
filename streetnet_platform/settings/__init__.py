"""The settings file, typed and validated. docs/settings.md describes every key."""

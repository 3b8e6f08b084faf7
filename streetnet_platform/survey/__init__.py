"""Looks at a user's own files, and works out the settings that read them."""

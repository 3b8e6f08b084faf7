"""The built-in sources of pictures."""

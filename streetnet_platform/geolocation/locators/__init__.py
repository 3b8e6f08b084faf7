"""The built-in locators for photos."""

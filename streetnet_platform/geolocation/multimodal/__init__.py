"""The built-in locators for any mix of photo, video and tags."""

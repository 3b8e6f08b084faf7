"""Where a photo, a video or some tags are from."""

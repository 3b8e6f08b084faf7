"""What models read of an image, computed once per image and stored."""

"""A gallery's rows, described and split, ready for its locators."""

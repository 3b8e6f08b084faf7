"""The geometric prior, and the two layers of sparse codes on it."""

"""Places that the gallery lacks, from a gazetteer of their names."""

"""Police files to one crime table."""

"""Tables, maps and picture sheets for people to read. Nothing here decides anything."""

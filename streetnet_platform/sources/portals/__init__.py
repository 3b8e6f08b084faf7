"""Open-data portals: crime records, roads and boundaries."""

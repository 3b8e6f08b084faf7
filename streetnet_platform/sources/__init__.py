"""Reading what comes from outside: HTTP, open-data portals, tables and GIS files."""

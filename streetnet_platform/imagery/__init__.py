"""Photos and videos: opening them, listing a folder of them, and packing them into shards."""

"""Crime rankers: what they implement, how they are scored, and how they are stored."""

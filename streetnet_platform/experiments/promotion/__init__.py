"""Whether a new ranker or locator takes the alias `champion` from its holder."""

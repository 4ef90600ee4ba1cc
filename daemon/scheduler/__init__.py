"""The session: a pure function from the cache and a clock reading to a decision."""

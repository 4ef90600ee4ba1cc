"""The daemon around the loop: election, the log's upkeep, configuration reloads, health and metrics."""

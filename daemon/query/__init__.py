"""Questions to a log: why something is as it is, and how jobs and queues stood, at any recorded time."""

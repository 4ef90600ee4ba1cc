"""The vocabulary: cluster objects, events, commands, and the protocols of logs and backends."""

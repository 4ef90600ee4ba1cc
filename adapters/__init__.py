"""The outside world: Kubernetes, the fake cluster, the logs and manifest files."""

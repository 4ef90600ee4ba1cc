"""Persistent volumes: where a pod's PVCs can be used, which volumes they get, and when those are ready."""

"""The ways in for a job that the ordinary enqueue vote refuses."""

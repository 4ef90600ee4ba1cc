"""Giving a job free nodes: which of its tasks start together, where each goes, and when they are bound."""

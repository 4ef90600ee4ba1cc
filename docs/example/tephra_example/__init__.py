"""A plugin and a backend for Tephra. See docs/extending.md."""

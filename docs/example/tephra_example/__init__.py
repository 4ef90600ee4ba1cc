"""Two plugins and a backend for Tephra. See docs/extending.md."""

"""What `ops/benchmark` runs. The works are listed in `__main__.py`."""

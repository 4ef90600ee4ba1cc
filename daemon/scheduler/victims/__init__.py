"""The one victim search behind preempt, reclaim and the gang actions.

`action` gives each starving job a `turn`. `rules` says who may be taken, and `search` who is, by the least `harm`.
"""

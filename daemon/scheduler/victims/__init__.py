"""The one victim search behind preempt, reclaim and the gang actions.

`rules` says who may be taken, `search` who is, and `action` runs it for each starving job.
"""

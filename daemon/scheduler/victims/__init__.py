"""The one victim search behind preempt, reclaim and the gang actions.

`action` gives each job that may evict its turn, a `preemption`. `rules` says who may be taken, `pool` in what order,
and `search` who is, by the least `harm`. `nominations` then holds what the victims free.
"""

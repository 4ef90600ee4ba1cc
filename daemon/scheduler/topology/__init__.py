"""Where a gang's pods go together: sub-groups that start whole, HyperNodes, and the search for an arrangement.

`tree` lays the HyperNodes over the nodes, and `survey` follows a session's placements through them. `lineup` says
which tasks go together, `domains` and `racks` which HyperNodes are worth a try for them, and `search` makes the tries.

When one pod after another does not work, `arrangement` backtracks. `members` sorts the pods into kinds for it, and
`counting` tells it which branches are hopeless.
"""

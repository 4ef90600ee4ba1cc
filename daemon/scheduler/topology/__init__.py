"""Jobs with a shape: sub-groups that start whole, and pods that keep close together in the network.

`tree` lays the HyperNodes over the nodes, and `survey` follows a session's placements through them. `lineup` says
which tasks go together, `domains` which HyperNodes are worth a try for them, and `search` makes the tries.
"""

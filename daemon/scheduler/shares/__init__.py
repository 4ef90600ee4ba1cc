"""How queues divide the cluster: ceilings, deserved amounts and hierarchical dominant shares."""

"""Node filters and scores, one to a module. The plugins choose among them and give them their weights."""

"""Dynamic Resource Allocation: the devices that are published, who holds them, and what they count for."""

"""Devices that pods claim through Dynamic Resource Allocation. `projections/dra/` keeps their account."""

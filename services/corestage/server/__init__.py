"""Keeps stages in service: their cores, their processes and the connections to them."""

"""Cloned voices that are kept by name."""

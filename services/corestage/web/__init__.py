"""The HTTP side of a stack."""

"""Build programs for the C core, and run them."""

"""Whether this machine can run a config well, and what to do if not. Nothing here connects."""

"""Which stage runs on which cores."""

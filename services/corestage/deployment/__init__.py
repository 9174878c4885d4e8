"""What is to run: the config, the presets, and the blueprint that joins them to plugins."""

"""What the built-in stages are made with. None of it is public."""

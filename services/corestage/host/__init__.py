"""The inside of one stage process."""

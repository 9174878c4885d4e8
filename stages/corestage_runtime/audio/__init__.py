"""Features of sound, and where the speech is in it."""

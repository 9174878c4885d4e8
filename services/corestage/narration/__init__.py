"""Reading a whole file aloud: its chapters, its passages, and the parts kept for resuming."""

"""Spoken conversations: who has the turn, what was said, and how much of it was heard."""

"""Transcripts as people read them: text, JSON and subtitles."""

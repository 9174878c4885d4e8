"""Long and live audio for any recogniser that can transcribe one window."""

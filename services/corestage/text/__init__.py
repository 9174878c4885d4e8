"""Text made ready to speak, the same way for every front door and every model."""

"""Text made ready to speak, the same way for every protocol and every model."""

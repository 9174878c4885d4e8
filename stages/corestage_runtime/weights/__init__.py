"""Read a checkpoint, quantise and pack its matrices, and keep the result."""

"""What the speech plugins have in common: loudness, phonemes, word times and ONNX graphs."""

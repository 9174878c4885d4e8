"""Audio files and encodings, and writing a file whole."""

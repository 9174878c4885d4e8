"""The cores and memory that a process may use. Importing these starts no threads."""

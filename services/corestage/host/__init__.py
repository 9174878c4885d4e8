"""The process that runs one stage. Importing this package must start no thread."""

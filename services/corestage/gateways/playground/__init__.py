"""The page for trying the models in a browser."""

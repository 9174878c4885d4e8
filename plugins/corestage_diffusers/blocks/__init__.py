"""Diffusion transformers whose blocks run as programs of the engine."""

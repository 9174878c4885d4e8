"""Read a GGUF chat model as if transformers had saved it."""

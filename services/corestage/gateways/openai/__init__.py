"""OpenAI's routes. Fields and events are named as in the types of its Python SDK."""

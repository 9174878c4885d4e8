"""Drive another inference engine through its HTTP server: for openai, vllm and sglang."""

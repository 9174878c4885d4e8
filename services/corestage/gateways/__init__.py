"""The protocols. Each parses a request, calls the orchestrator and formats the reply."""

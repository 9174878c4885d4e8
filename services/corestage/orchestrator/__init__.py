"""Routes each request to a pipeline, admits it, and runs it through the stages."""

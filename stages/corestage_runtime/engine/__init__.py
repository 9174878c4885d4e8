"""Drive another inference engine through its own HTTP server."""

"""What every HTTP route shares: the server, its guards and its replies."""

"""What a chat stage is asked, whether the model runs here or on another server."""

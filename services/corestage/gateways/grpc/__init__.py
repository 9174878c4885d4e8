"""The gRPC services of the front door."""

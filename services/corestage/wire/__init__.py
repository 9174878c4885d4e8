"""The gRPC side of the contracts: messages, statuses and credit-paced streams."""

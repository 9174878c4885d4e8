"""Code generated from protos/corestage/v1 by `make protos`."""

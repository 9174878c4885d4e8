"""Decoders that write a token at a time: batching, pages and sampling."""

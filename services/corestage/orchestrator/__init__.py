"""Chains stages into pipelines, behind the front door."""

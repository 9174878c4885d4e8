"""Renders that outlive their client."""

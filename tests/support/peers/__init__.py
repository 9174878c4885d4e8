"""Peers for the benchmarks that run in an environment of their own, without Corestage.

Each module converts the publisher's weights the first time, and then answers requests.
"""

"""The comparisons with peers behind docs/benchmarks.md.

Run them from a clone, as `python -m corestage.bench.suite [NAME...]`. They use the tests' fixtures
and the peers' packages, so they are left out of the wheel.
"""

import os

os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")

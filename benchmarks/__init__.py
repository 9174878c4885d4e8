"""Side-by-side measurements. Run each as `python -m benchmarks.NAME`; see docs/benchmarks.md."""

import os

os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")

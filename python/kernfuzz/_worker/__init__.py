"""The Python side of the worker protocol: see docs/worker-protocol.md."""

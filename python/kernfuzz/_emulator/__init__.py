"""Puts the emulated device under a Python process: see docs/cuda.md.

`kernfuzz emulate` loads this folder into any interpreter, so it imports no library until the
program does, and not NumPy at all.
"""
